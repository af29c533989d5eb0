// The readouts and tables. Names come from the feeder, so they are only ever set as text.

import { colour, compass, fixed, fromBow, knots, positionOf, word, yawOf } from "./units.js";

const MAX_ROWS = 50, LATENCY_BARS = 120;
const latenciesMs = [], stagesMs = {};

export function setText(id, text) {
  const node = document.getElementById(id);
  if (node.textContent !== text) node.textContent = text;
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export function showOwnShip(own) {
  setText("heading", compass(own.heading_valid ? Math.PI / 2 - yawOf(own) : undefined));
  setText("speed", own.velocity_mps ? `${knots(Math.hypot(own.velocity_mps.x, own.velocity_mps.y))} kn` : knots());
  setText("position", positionOf(own));
}

export function showTracks(scene, ranked, threats) {
  const byId = new Map(scene.tracks.map((track) => [track.id, track]));
  const rows = ranked.slice(0, MAX_ROWS).map((id) => {
    const track = byId.get(id), approach = track.closest_approach;
    const cells = [
      `${id} ${track.shore ? "shore" : track.label}`.trim(), fixed(track.range_m, 1), fromBow(track.bearing_rad),
      knots(track.speed_over_ground_mps), compass(track.course_over_ground_rad),
      fixed(approach?.distance_m), fixed(approach?.time_s),
    ];
    const kind = `${word(track.state, "TRACK_STATE_")} ${threats.has(id) ? "threat" : ""}`;
    return element("tr", kind, ...cells.map((text) => element("td", "", text)));
  });
  document.getElementById("tracks").replaceChildren(...rows);
  setText("track-count", `${ranked.length > MAX_ROWS ? `${MAX_ROWS} of ` : ""}${ranked.length}`);
}

/** If `recent` is false, the sensors' states are too old to show. */
export function showSensors(scene, recent) {
  const items = scene.sensors.map(({ name, state, detail, findings }) => {
    const condition = word(state, "SENSOR_STATE_");
    if (!recent) return element("li", "outdated", name);
    if (condition === "ok") return element("li", findings.some((f) => f.degrades) ? "faulty slow" : "", detail ? `${name}: ${detail}` : name);
    return element("li", condition === "slow" ? "faulty slow" : "faulty", `${name}, ${condition}: ${detail}`);
  });
  const failures = scene.failures.map(({ stage, cause }) => element("li", "faulty", `The ${stage} stage failed: ${cause}`));
  document.getElementById("sensors").replaceChildren(...failures, ...items);
}

export function showLatency({ total, ...stages }) {
  if (total === undefined) return;
  latenciesMs.push(1000 * total);
  latenciesMs.splice(0, latenciesMs.length - LATENCY_BARS);
  const sorted = [...latenciesMs].sort((a, b) => a - b), worstMs = sorted.at(-1);
  setText("latency", `in the daemon: ${sorted[sorted.length >> 1].toFixed(0)} ms median, ${worstMs.toFixed(0)} ms worst`);
  for (const [stage, seconds] of Object.entries(stages)) {
    if (seconds) stagesMs[stage] = 0.9 * (stagesMs[stage] ?? 1000 * seconds) + 100 * seconds; // smoothed, to be legible
  }
  const slowest = Object.entries(stagesMs).sort(([, a], [, b]) => b - a).slice(0, 6);
  setText("stages", slowest.map(([stage, ms]) => `${word(stage, "")}\u00a0${ms.toFixed(ms < 10 ? 1 : 0)}`).join(" · "));
  const canvas = Object.assign(document.getElementById("latencies"), { width: 4 * LATENCY_BARS, height: 64 });
  const ctx = canvas.getContext("2d");
  ctx.fillStyle = colour("free");
  latenciesMs.forEach((ms, k) => ctx.fillRect(4 * (k + LATENCY_BARS - latenciesMs.length), 64, 3, (-64 * ms) / worstMs));
}
