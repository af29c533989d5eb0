// The chart: the grid, the tracks and the own boat, centred on the boat.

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
    const tile = Object.assign(document.createElement("canvas"), { width: 8, height: 8 }), ctx = tile.getContext("2d");
    ctx.fillStyle = this.#colours.unknown;
    ctx.fillRect(0, 0, 8, 8);
    ctx.fillStyle = this.#colours.hatch;
    for (let k = 0; k < 8; k++) ctx.fillRect(k, 7 - k, 1, 1);
    this.#hatch = canvas.getContext("2d").createPattern(tile, "repeat");
  }

  /** Updates the trails. Without a position the world frame moves with the boat, so trails would be wrong. */
  updateTrails(scene) {
    const timeS = Number(scene.stamp_ns) / 1e9, own = scene.own_ship;
    if (scene.epoch !== this.#epoch || !own.position_valid) this.#trails.clear();
    this.#epoch = scene.epoch;
    const places = new Map(scene.tracks.filter((t) => isConfirmed(t) && !t.shore).map((t) => [t.id, t.position]));
    places.set("own", own.world_from_body.translation_m);
    for (const id of this.#trails.keys()) if (!places.has(id)) this.#trails.delete(id);
    for (const [id, { x, y }] of places) {
      const trail = (this.#trails.get(id) ?? []).filter((point) => point.timeS > timeS - TRAIL_S);
      if (!(timeS - trail.at(-1)?.timeS < TRAIL_STEP_S)) trail.push({ x, y, timeS });
      this.#trails.set(id, trail);
    }
  }

  /** If `current` is false, the scene is only the last known one: it is drawn in grey, with no free water. */
  draw(scene, { threats, rangeM, headUp, current }) {
    const canvas = this.#canvas, ctx = canvas.getContext("2d"), { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    ctx.scale(devicePixelRatio, devicePixelRatio);
    ctx.fillStyle = this.#hatch;
    ctx.fillRect(0, 0, width, height);
    ctx.translate(width / 2, height / 2);
    ctx.font = "12px system-ui, sans-serif";
    ctx.textBaseline = "middle";
    ctx.lineJoin = "round";

    const radius = Math.max(Math.min(width, height) / 2 - RIM_PX, 10), scale = radius / rangeM;
    const yaw = scene ? yawOf(scene.own_ship) : Math.PI / 2, turn = headUp ? Math.PI / 2 - yaw : 0;
    const centre = scene?.own_ship.world_from_body.translation_m ?? { x: 0, y: 0 };
    const [cos, sin] = [scale * Math.cos(turn), scale * Math.sin(turn)];
    const place = ({ x, y }) => [cos * (x - centre.x) - sin * (y - centre.y), -sin * (x - centre.x) - cos * (y - centre.y)];

    if (scene?.grid) this.#drawGrid(ctx, scene.grid, place, cos, sin, current);
    const northUp = scene?.own_ship.heading_valid || (scene && !headUp);
    this.#drawRings(ctx, radius, rangeM, northUp ? turn : 0);
    if (!scene) return;
    if (current) this.#drawUnconfirmed(ctx, scene, place, radius, turn);
    const confirmed = scene.tracks.filter(isConfirmed).sort((a, b) => threats.has(b.id) - threats.has(a.id) || a.range_m - b.range_m);
    const taken = [];
    for (const track of confirmed) {
      const ink = this.#colours[!current ? "dim" : threats.has(track.id) ? "danger" : "ink"];
      this.#drawTrack(ctx, track, place, ink, current);
      if (taken.length < MAX_LABELS) this.#label(ctx, track, place(track.position), ink, taken);
    }
    this.#drawOwn(ctx, scene.own_ship, place, -yaw - turn, radius, current);
  }

  #drawGrid(ctx, grid, place, cos, sin, current) {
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
    ctx.save();
    ctx.transform(cos * side, -sin * side, -sin * side, -cos * side, ...place(grid.origin));
    ctx.imageSmoothingEnabled = Math.hypot(cos, sin) * side < 1; // else a cell under a pixel wide could vanish
    ctx.drawImage(this.#cells, 0, 0);
    ctx.restore();
  }

  #drawRings(ctx, radius, rangeM, turn) {
    ctx.lineWidth = 1;
    ctx.textAlign = "center";
    for (let ring = 1; ring <= RINGS; ring++) {
      const r = (radius * ring) / RINGS;
      ctx.strokeStyle = ring === RINGS ? this.#colours.dim : "#ffffff38";
      ctx.beginPath();
      ctx.arc(0, 0, r, 0, TURN);
      ctx.stroke();
      if (ring < RINGS) this.#write(ctx, `${(rangeM * ring) / RINGS} m`, r * Math.SQRT1_2, r * Math.SQRT1_2, "#c5d0da");
    }
    for (let deg = 0; deg < 360; deg += 5) {
      const angle = (deg * TURN) / 360 - turn, along = (r) => [r * Math.sin(angle), -r * Math.cos(angle)];
      line(ctx, [along(radius), along(radius + (deg % 30 ? (deg % 10 ? 3 : 6) : 10))], this.#colours.dim, 1);
      if (deg % 30 === 0) this.#write(ctx, String(deg).padStart(3, "0"), ...along(radius + 22), this.#colours.dim);
    }
  }

  /** Draws tentative tracks, and bearing-only detections as marks on the rim. */
  #drawUnconfirmed(ctx, scene, place, radius, turn) {
    for (const track of scene.tracks.filter((t) => !isConfirmed(t))) {
      ctx.strokeStyle = this.#colours.dim;
      ctx.beginPath();
      ctx.arc(...place(track.position), 3, 0, TURN);
      ctx.stroke();
    }
    for (const { bearing_rad: bearing } of scene.detections.filter((d) => d.bearing_rad !== undefined)) {
      const along = (r) => [r * Math.sin(bearing - turn), -r * Math.cos(bearing - turn)];
      line(ctx, [along(radius - 14), along(radius)], this.#colours.occupied, 2);
    }
  }

  #drawTrack(ctx, track, place, ink, current) {
    const { position, velocity } = track, at = place(position);
    this.#drawTrail(ctx, track.id, place, ink);
    ctx.setLineDash(track.state === "TRACK_STATE_COASTING" ? [3, 3] : []);
    if (track.outline.length > 1) line(ctx, [...track.outline, track.outline[0]].map(place), ink, 1.2);
    if (!track.shore) {
      ctx.beginPath();
      ctx.arc(...at, 7, 0, TURN);
      [ctx.strokeStyle, ctx.lineWidth] = [ink, 1.6];
      ctx.stroke();
      if (current) line(ctx, [at, place(after(position, velocity, VECTOR_S))], ink, 2);
    }
    ctx.setLineDash([]);
  }

  #drawTrail(ctx, id, place, ink) {
    ctx.fillStyle = `${ink}99`;
    for (const [x, y] of (this.#trails.get(id) ?? []).map(place)) ctx.fillRect(x - 1, y - 1, 2, 2);
  }

  #drawOwn(ctx, own, place, angle, radius, current) {
    const ink = this.#colours[current ? "good" : "dim"], at = own.world_from_body.translation_m;
    this.#drawTrail(ctx, "own", place, ink);
    if (current && own.velocity_mps) line(ctx, [[0, 0], place(after(at, own.velocity_mps, VECTOR_S))], ink, 2.5);
    ctx.save();
    ctx.fillStyle = ink;
    if (own.heading_valid || !own.position_valid) {
      ctx.rotate(angle);
      line(ctx, [[0, 0], [radius, 0]], `${ink}88`, 1);
      ctx.fill(new Path2D("M13 0L4 5.5H-9V-5.5H4Z"));
    } else {
      ctx.fill(new Path2D("M6 0A6 6 0 1 1 6-.01Z"));
    }
    ctx.restore();
  }

  /** Draws a label next to the track, where it does not overlap a more important label. */
  #label(ctx, track, [x, y], ink, taken) {
    const text = `${track.id} ${track.shore ? "shore" : track.label}`.trim(), width = ctx.measureText(text).width;
    const isClear = ([left, top]) => taken.every((t) => Math.abs(t.top - top) > 13 || left > t.right || left + width < t.left);
    const [left, top] = [[x + 11, y - 11], [x + 11, y + 12], [x - 11 - width, y - 11], [x - 11 - width, y + 12]].find(isClear) ?? [];
    if (left === undefined) return;
    taken.push({ left, right: left + width, top });
    ctx.textAlign = "left";
    this.#write(ctx, text, left, top, ink);
  }

  #write(ctx, text, x, y, ink) {
    [ctx.strokeStyle, ctx.lineWidth, ctx.fillStyle] = [`${this.#colours.paper}bb`, 3, ink];
    ctx.strokeText(text, x, y);
    ctx.fillText(text, x, y);
    ctx.lineWidth = 1;
  }
}

const isConfirmed = (track) => track.state !== "TRACK_STATE_TENTATIVE";
const after = (position, velocity, seconds) => ({ x: position.x + seconds * velocity.x, y: position.y + seconds * velocity.y });
const packed = (hex) => new Uint32Array(Uint8Array.of(...hex.match(/\w\w/g).map((h) => parseInt(h, 16)), 255).buffer)[0];

export function line(ctx, points, ink, width) {
  [ctx.strokeStyle, ctx.lineWidth] = [ink, width];
  ctx.beginPath();
  for (const point of points) ctx.lineTo(...point);
  ctx.stroke();
}
