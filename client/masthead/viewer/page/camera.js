// A camera's picture, with the boxes, horizon and water that were found in that very picture.

import { line } from "./chart.js";
import { bytesOf, colour, duration } from "./units.js";

const WIDTH_PX = 960;
const OVERLAY_WAIT_S = 1, OLD_S = 1.5;
const MIN_EXISTENCE = 0.3;

export class Camera {
  #panel = document.getElementById("camera-panel");
  #choice = document.getElementById("cameras");
  #capturedS = -Infinity;
  #shown = "";

  /** `capturedS` is the scene's time on this page's clock. */
  async show(scene, capturedS, threats) {
    const names = scene.sensors.filter((s) => s.kind === "SENSOR_KIND_CAMERA").map((s) => s.name);
    if (JSON.stringify(names) !== JSON.stringify([...this.#choice.options].map((option) => option.value))) {
      this.#choice.replaceChildren(...names.map((name) => new Option(name, name)));
    }
    const sensor = this.#choice.value, thumbnail = scene.thumbnails.find((t) => t.sensor === sensor);
    if (sensor !== this.#shown) [this.#capturedS, this.#panel.hidden] = [-Infinity, true];
    if (!thumbnail) return;
    const takenS = capturedS - Math.max(Number(BigInt(scene.stamp_ns) - BigInt(thumbnail.stamp_ns)) / 1e9, 0);
    const horizon = scene.horizons.find((h) => h.sensor === sensor);
    if (!horizon && takenS - this.#capturedS < OVERLAY_WAIT_S) return;

    const mask = scene.water_masks.find((m) => m.sensor === sensor);
    const [picture, water] = await Promise.all([decoded(thumbnail.jpeg), mask && decoded(mask.png)]);
    const canvas = document.getElementById("camera"), pen = canvas.getContext("2d"), scale = WIDTH_PX / thumbnail.width_px;
    [canvas.width, canvas.height] = [WIDTH_PX, Math.min(Math.ceil(thumbnail.height_px * scale), 4 * WIDTH_PX)];
    pen.drawImage(picture, 0, 0, WIDTH_PX, thumbnail.height_px * scale);
    if (water) tint(pen, water, thumbnail.height_px * scale);
    const place = ({ x, y }) => [x * scale, y * scale];
    pen.setLineDash(horizon?.seen ? [] : [8, 8]);
    if (horizon) line(pen, horizon.points_px.map(place), "#ffe066aa", 1.5);
    pen.setLineDash([]);
    const firm = new Set(scene.tracks.filter((t) => t.state !== "TRACK_STATE_TENTATIVE").map((t) => t.id));
    const named = new Set();
    for (const { image_box: box, track_id: id, label, existence } of scene.detections) {
      if (box?.sensor !== sensor || existence < MIN_EXISTENCE) continue;
      const text = firm.has(id) && !named.has(id) ? `${id} ${label}`.trim() : "";
      drawBox(pen, box, text, scale, threats.has(id) ? colour("danger") : firm.has(id) ? "#fff" : "#fff8");
      named.add(id);
    }
    [this.#capturedS, this.#shown, this.#panel.hidden] = [takenS, sensor, false];
  }

  age(nowS, current, allowanceS) {
    const ageS = nowS - this.#capturedS;
    this.#panel.classList.toggle("old", !current || ageS > OLD_S + allowanceS);
    document.getElementById("camera-age").textContent = Number.isFinite(ageS) ? `${duration(ageS)} old` : "";
  }
}

const decoded = (base64) => createImageBitmap(new Blob([bytesOf(base64)]));

function tint(pen, water, heightPx) {
  const blue = new OffscreenCanvas(water.width, water.height), brush = blue.getContext("2d");
  brush.drawImage(water, 0, 0);
  [brush.globalCompositeOperation, brush.fillStyle] = ["multiply", "#001a40"];
  brush.fillRect(0, 0, water.width, water.height);
  pen.globalCompositeOperation = "screen";
  pen.drawImage(blue, 0, 0, WIDTH_PX, heightPx);
  pen.globalCompositeOperation = "source-over";
}

function drawBox(pen, box, text, scale, ink) {
  const [left, top] = [box.x_min * scale - 2, box.y_min * scale - 2];
  [pen.strokeStyle, pen.lineWidth, pen.font] = [ink, 2, "600 20px system-ui, sans-serif"];
  pen.strokeRect(left, top, box.x_max * scale - left + 2, box.y_max * scale - top + 2);
  [pen.strokeStyle, pen.lineWidth, pen.lineJoin, pen.fillStyle] = ["#000b", 4, "round", ink];
  pen.strokeText(text, Math.max(left, 2), Math.max(top - 6, 20));
  pen.fillText(text, Math.max(left, 2), Math.max(top - 6, 20));
}
