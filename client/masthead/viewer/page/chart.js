// The chart: the grid, tracks and the own boat, round a centre that is the boat.

import { bytesOf, colour, yawOf } from "./units.js";

export const VECTOR_S = 10, TRAIL_S = 30;
const TRAIL_STEP_S = 0.5;
const RIM_PX = 34, RINGS = 4;
const MAX_LABELS = 40;
const TURN = 2 * Math.PI;

export class Chart {
  #canvas;
  #cells = document.createElement("canvas");
  #trails = new Map();
  #colours = Object.fromEntries(
    ["paper", "ink", "dim", "free", "likely", "occupied", "unknown", "hatch", "good", "danger"].map((n) => [n, colour(n)]),
  );
  #hatch;
  #painted = null;
  #epoch;

  constructor(canvas) {
    this.#canvas = canvas;
    const tile = Object.assign(document.createElement("canvas"), { width: 8, height: 8 }), pen = tile.getContext("2d");
    pen.fillStyle = this.#colours.unknown;
    pen.fillRect(0, 0, 8, 8);
    pen.fillStyle = this.#colours.hatch;
    for (let k = 0; k < 8; k++) pen.fillRect(k, 7 - k, 1, 1);
    this.#hatch = canvas.getContext("2d").createPattern(tile, "repeat");
  }

  /** Without a position the world moves with the boat, and a trail would lie. */
  remember(scene) {
    const timeS = Number(scene.stamp_ns) / 1e9, own = scene.own_ship;
    if (scene.epoch !== this.#epoch || !own.position_valid) this.#trails.clear();
    this.#epoch = scene.epoch;
    const places = new Map(scene.tracks.filter((t) => isFirm(t) && !t.shore).map((t) => [t.id, t.position]));
    places.set("own", own.world_from_body.translation_m);
    for (const id of this.#trails.keys()) if (!places.has(id)) this.#trails.delete(id);
    for (const [id, { x, y }] of places) {
      const trail = (this.#trails.get(id) ?? []).filter((point) => point.timeS > timeS - TRAIL_S);
      if (!(timeS - trail.at(-1)?.timeS < TRAIL_STEP_S)) trail.push({ x, y, timeS });
      this.#trails.set(id, trail);
    }
  }

  /** Unless `current`, the scene is only what was last known: it is grey, and no water is free. */
  draw(scene, { threats, rangeM, headUp, current }) {
    const canvas = this.#canvas, pen = canvas.getContext("2d"), { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillStyle = this.#hatch;
    pen.fillRect(0, 0, width, height);
    pen.translate(width / 2, height / 2);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    pen.lineJoin = "round";

    const radius = Math.max(Math.min(width, height) / 2 - RIM_PX, 10), scale = radius / rangeM;
    const yaw = scene ? yawOf(scene.own_ship) : Math.PI / 2, turn = headUp ? Math.PI / 2 - yaw : 0;
    const centre = scene?.own_ship.world_from_body.translation_m ?? { x: 0, y: 0 };
    const [cos, sin] = [scale * Math.cos(turn), scale * Math.sin(turn)];
    const place = ({ x, y }) => [cos * (x - centre.x) - sin * (y - centre.y), -sin * (x - centre.x) - cos * (y - centre.y)];

    if (scene?.grid) this.#drawGrid(pen, scene.grid, place, cos, sin, current);
    const northUp = scene?.own_ship.heading_valid || (scene && !headUp);
    this.#drawRings(pen, radius, rangeM, northUp ? turn : 0);
    if (!scene) return;
    if (current) this.#drawSightings(pen, scene, place, radius, turn);
    const firm = scene.tracks.filter(isFirm).sort((a, b) => threats.has(b.id) - threats.has(a.id) || a.range_m - b.range_m);
    const taken = [];
    for (const track of firm) {
      const ink = this.#colours[!current ? "dim" : threats.has(track.id) ? "danger" : "ink"];
      this.#drawTrack(pen, track, place, ink, current);
      if (taken.length < MAX_LABELS) this.#label(pen, track, place(track.position), ink, taken);
    }
    this.#drawOwn(pen, scene.own_ship, place, -yaw - turn, radius, current);
  }

  #drawGrid(pen, grid, place, cos, sin, current) {
    if (this.#painted?.grid !== grid || this.#painted.current !== current) {
      const { free, likely, occupied, dim } = this.#colours, palette = new Uint32Array(256);
      if (current) palette.fill(packed(free), 0, 25).fill(packed(likely), 25, 50);
      palette.fill(packed(current ? occupied : dim), 50, 101);
      const image = new ImageData(grid.width, grid.height), pixels = new Uint32Array(image.data.buffer);
      bytesOf(grid.cells).forEach((value, index) => (pixels[index] = palette[value]));
      Object.assign(this.#cells, { width: grid.width, height: grid.height }).getContext("2d").putImageData(image, 0, 0);
      this.#painted = { grid, current };
    }
    const side = grid.resolution_m;
    pen.save();
    pen.transform(cos * side, -sin * side, -sin * side, -cos * side, ...place(grid.origin));
    pen.imageSmoothingEnabled = Math.hypot(cos, sin) * side < 1; // else a cell under a pixel wide could vanish
    pen.drawImage(this.#cells, 0, 0);
    pen.restore();
  }

  #drawRings(pen, radius, rangeM, turn) {
    pen.lineWidth = 1;
    pen.textAlign = "center";
    for (let ring = 1; ring <= RINGS; ring++) {
      const r = (radius * ring) / RINGS;
      pen.strokeStyle = ring === RINGS ? this.#colours.dim : "#ffffff38";
      pen.beginPath();
      pen.arc(0, 0, r, 0, TURN);
      pen.stroke();
      if (ring < RINGS) this.#write(pen, `${(rangeM * ring) / RINGS} m`, r * Math.SQRT1_2, r * Math.SQRT1_2, "#c5d0da");
    }
    for (let deg = 0; deg < 360; deg += 5) {
      const angle = (deg * TURN) / 360 - turn, along = (r) => [r * Math.sin(angle), -r * Math.cos(angle)];
      line(pen, [along(radius), along(radius + (deg % 30 ? (deg % 10 ? 3 : 6) : 10))], this.#colours.dim, 1);
      if (deg % 30 === 0) this.#write(pen, String(deg).padStart(3, "0"), ...along(radius + 22), this.#colours.dim);
    }
  }

  /** What is seen and not yet tracked. A bearing with no range is a mark on the rim. */
  #drawSightings(pen, scene, place, radius, turn) {
    for (const track of scene.tracks.filter((t) => !isFirm(t))) {
      pen.strokeStyle = this.#colours.dim;
      pen.beginPath();
      pen.arc(...place(track.position), 3, 0, TURN);
      pen.stroke();
    }
    for (const { bearing_rad: bearing } of scene.detections.filter((d) => d.bearing_rad !== undefined)) {
      const along = (r) => [r * Math.sin(bearing - turn), -r * Math.cos(bearing - turn)];
      line(pen, [along(radius - 14), along(radius)], this.#colours.occupied, 2);
    }
  }

  #drawTrack(pen, track, place, ink, current) {
    const { position, velocity } = track, at = place(position);
    this.#drawTrail(pen, track.id, place, ink);
    pen.setLineDash(track.state === "TRACK_STATE_COASTING" ? [3, 3] : []);
    if (track.outline.length > 1) line(pen, [...track.outline, track.outline[0]].map(place), ink, 1.2);
    if (!track.shore) {
      pen.beginPath();
      pen.arc(...at, 7, 0, TURN);
      [pen.strokeStyle, pen.lineWidth] = [ink, 1.6];
      pen.stroke();
      if (current) line(pen, [at, place(after(position, velocity, VECTOR_S))], ink, 2);
    }
    pen.setLineDash([]);
  }

  #drawTrail(pen, id, place, ink) {
    pen.fillStyle = `${ink}99`;
    for (const [x, y] of (this.#trails.get(id) ?? []).map(place)) pen.fillRect(x - 1, y - 1, 2, 2);
  }

  #drawOwn(pen, own, place, angle, radius, current) {
    const ink = this.#colours[current ? "good" : "dim"], at = own.world_from_body.translation_m;
    this.#drawTrail(pen, "own", place, ink);
    if (current && own.velocity_mps) line(pen, [[0, 0], place(after(at, own.velocity_mps, VECTOR_S))], ink, 2.5);
    pen.save();
    pen.fillStyle = ink;
    if (own.heading_valid || !own.position_valid) {
      pen.rotate(angle);
      line(pen, [[0, 0], [radius, 0]], `${ink}88`, 1);
      pen.fill(new Path2D("M13 0L4 5.5H-9V-5.5H4Z"));
    } else {
      pen.fill(new Path2D("M6 0A6 6 0 1 1 6-.01Z"));
    }
    pen.restore();
  }

  /** Beside the track, wherever no more pressing label is. */
  #label(pen, track, [x, y], ink, taken) {
    const text = `${track.id} ${track.shore ? "shore" : track.label}`.trim(), width = pen.measureText(text).width;
    const isClear = ([left, top]) => taken.every((t) => Math.abs(t.top - top) > 13 || left > t.right || left + width < t.left);
    const [left, top] = [[x + 11, y - 11], [x + 11, y + 12], [x - 11 - width, y - 11], [x - 11 - width, y + 12]].find(isClear) ?? [];
    if (left === undefined) return;
    taken.push({ left, right: left + width, top });
    pen.textAlign = "left";
    this.#write(pen, text, left, top, ink);
  }

  #write(pen, text, x, y, ink) {
    [pen.strokeStyle, pen.lineWidth, pen.fillStyle] = [`${this.#colours.paper}bb`, 3, ink];
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
    pen.lineWidth = 1;
  }
}

const isFirm = (track) => track.state !== "TRACK_STATE_TENTATIVE";
const after = (position, velocity, seconds) => ({ x: position.x + seconds * velocity.x, y: position.y + seconds * velocity.y });
const packed = (hex) => new Uint32Array(Uint8Array.of(...hex.match(/\w\w/g).map((h) => parseInt(h, 16)), 255).buffer)[0];

export function line(pen, points, ink, width) {
  [pen.strokeStyle, pen.lineWidth] = [ink, width];
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}
