// A camera's picture, with the boxes, horizon and water that were found in that same picture.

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
    const canvas = document.getElementById("camera"), ctx = canvas.getContext("2d"), scale = WIDTH_PX / thumbnail.width_px;
    [canvas.width, canvas.height] = [WIDTH_PX, Math.min(Math.ceil(thumbnail.height_px * scale), 4 * WIDTH_PX)];
    ctx.drawImage(picture, 0, 0, WIDTH_PX, thumbnail.height_px * scale);
    if (water) tint(ctx, water, thumbnail.height_px * scale);
    const place = ({ x, y }) => [x * scale, y * scale];
    ctx.setLineDash(horizon?.seen ? [] : [8, 8]);
    if (horizon) line(ctx, horizon.points_px.map(place), "#ffe066aa", 1.5);
    ctx.setLineDash([]);
    const confirmed = new Set(scene.tracks.filter((t) => t.state !== "TRACK_STATE_TENTATIVE").map((t) => t.id));
    const named = new Set();
    for (const { image_box: box, track_id: id, label, existence } of scene.detections) {
      if (box?.sensor !== sensor || existence < MIN_EXISTENCE) continue;
      const text = confirmed.has(id) && !named.has(id) ? `${id} ${label}`.trim() : "";
      drawBox(ctx, box, text, scale, threats.has(id) ? colour("danger") : confirmed.has(id) ? "#fff" : "#fff8");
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

function tint(ctx, water, heightPx) {
  const blue = new OffscreenCanvas(water.width, water.height), tintCtx = blue.getContext("2d");
  tintCtx.drawImage(water, 0, 0);
  [tintCtx.globalCompositeOperation, tintCtx.fillStyle] = ["multiply", "#001a40"];
  tintCtx.fillRect(0, 0, water.width, water.height);
  ctx.globalCompositeOperation = "screen";
  ctx.drawImage(blue, 0, 0, WIDTH_PX, heightPx);
  ctx.globalCompositeOperation = "source-over";
}

function drawBox(ctx, box, text, scale, ink) {
  const [left, top] = [box.x_min * scale - 2, box.y_min * scale - 2];
  [ctx.strokeStyle, ctx.lineWidth, ctx.font] = [ink, 2, "600 20px system-ui, sans-serif"];
  ctx.strokeRect(left, top, box.x_max * scale - left + 2, box.y_max * scale - top + 2);
  [ctx.strokeStyle, ctx.lineWidth, ctx.lineJoin, ctx.fillStyle] = ["#000b", 4, "round", ink];
  ctx.strokeText(text, Math.max(left, 2), Math.max(top - 6, 20));
  ctx.fillText(text, Math.max(left, 2), Math.max(top - 6, 20));
}
