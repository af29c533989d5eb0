// Asks `masthead view` for each new scene, and redraws.

import { Camera } from "./camera.js";
import { Chart, TRAIL_S, VECTOR_S } from "./chart.js";
import { setText, showLatency, showOwnShip, showSensors, showTracks } from "./panels.js";
import { duration, word } from "./units.js";
import { displayStatus } from "./status.js";

const RANGES_M = [10, 20, 40, 60, 100, 200, 400, 1000, 2000, 4000];
const TICK_MS = 100, RETRY_MS = 500, FETCH_MS = 3000;

const $ = (id) => document.getElementById(id);
const chart = new Chart($("chart")), camera = new Camera();
const settings = { range: RANGES_M.indexOf(100), headUp: false };
let link = null, latest = null, lastSeen = null, drawnKey = "";
let receivedS = 0, answeredS = 0;

// A monotonic clock. performance.now() stops while a laptop sleeps, and Date.now() can be set back. This does neither.
let [clockS, lastDateMs, lastRunMs] = [0, Date.now(), performance.now()];
function now() {
  const [dateMs, runMs] = [Date.now(), performance.now()];
  clockS += Math.max(dateMs - lastDateMs - 2, runMs - lastRunMs) / 1000;
  [lastDateMs, lastRunMs] = [dateMs, runMs];
  return clockS;
}

async function follow() {
  for (;;) {
    try {
      const askedS = now(), signal = AbortSignal.timeout(FETCH_MS);
      const report = await (await fetch(`scene?after=${link?.count ?? ""}`, { signal })).json();
      if (now() - askedS > FETCH_MS / 1000) throw new Error("the answer waited while this machine slept");
      [link, answeredS, receivedS] = [report.link, now(), now() - report.link.silent_s];
      if (report.scene) await acceptScene(report.scene);
    } catch (error) {
      console.warn(error);
      if (link) link.count = null;
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
    render();
  }
}

async function acceptScene(scene) {
  const capturedS = receivedS - scene.age_s, threats = new Set(link.threats);
  latest = { scene, capturedS };
  if (scene.status !== "STATUS_BLIND" || scene.grid || scene.tracks.length) {
    lastSeen = { scene, capturedS, threats };
    chart.updateTrails(scene);
    showOwnShip(scene.own_ship);
    showTracks(scene, link.ranked, threats);
    showLatency(scene.stage_seconds);
  }
  await camera.show(scene, capturedS, threats);
}

function render() {
  const nowS = now(), scene = latest?.scene, ageS = nowS - latest?.capturedS;
  const { level, title, cause } = displayStatus({ link, scene, ageS, silentS: nowS - receivedS, unansweredS: nowS - answeredS });
  const current = level !== "alarm", source = scene ? word(scene.source, "SOURCE_") : "live";
  document.body.dataset.level = level;
  document.title = `${title} · Masthead`;
  setText("state", title);
  setText("cause", cause);
  setText("alarm-title", title);
  setText("alarm-cause", lastSeen ? `${cause}\nIn grey: what was last known. No water is known to be free.` : cause);
  setText("age", lastSeen ? duration(nowS - lastSeen.capturedS) : "–");
  setText("source", source.toUpperCase());
  $("source").hidden = source === "live" || source === "unspecified";
  camera.age(nowS, current, link?.stale_after_s ?? 0);

  // With no heading, world's x is the bow, unless the rig's contacts keep it north-up.
  const own = lastSeen?.scene.own_ship, canTurn = !own || own.heading_valid;
  const headUp = canTurn ? settings.headUp : !own.position_valid, rangeM = RANGES_M[settings.range];
  const { clientWidth, clientHeight } = $("chart");
  const viewKey = [latest?.capturedS, title, headUp, rangeM, clientWidth, clientHeight].join();
  if (viewKey === drawnKey) return;
  drawnKey = viewKey;
  for (const [id, pressed] of [["north-up", !headUp], ["head-up", headUp]]) {
    Object.assign($(id), { disabled: !canTurn && !pressed, ariaPressed: String(pressed) });
  }
  setText("range", `${rangeM} m`);
  const motion = own && !own.position_valid ? `Relative vectors ${VECTOR_S} s` : `True vectors ${VECTOR_S} s\nTrails ${TRAIL_S} s`;
  setText("scales", scene?.omitted.length ? `${motion}\nLeft out for the link: ${scene.omitted.join(", ")}` : motion);
  if (scene) showSensors(scene, title !== "LINK LOST" && title !== "STALE");
  chart.draw(lastSeen?.scene, { threats: lastSeen?.threats, rangeM, headUp, current });
}

function change(changes) {
  Object.assign(settings, changes);
  settings.range = Math.min(Math.max(settings.range, 0), RANGES_M.length - 1);
  render();
}

const actions = {
  "north-up": () => change({ headUp: false }),
  "head-up": () => change({ headUp: true }),
  nearer: () => change({ range: settings.range - 1 }),
  further: () => change({ range: settings.range + 1 }),
};
for (const [id, action] of Object.entries(actions)) $(id).addEventListener("click", action);
const keys = { n: "north-up", h: "head-up", "-": "nearer", "+": "further", "=": "further" };
addEventListener("keydown", (event) => !event.ctrlKey && !event.metaKey && actions[keys[event.key.toLowerCase()]]?.());
setInterval(render, TICK_MS);
follow();
