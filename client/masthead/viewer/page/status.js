// Decides whether the display can be trusted. It uses this page's own clock, so silence raises the alarm too.

import { duration, word } from "./units.js";

const VIEWER_LOST_S = 1.5;

/** `level` is "good", "caution" or "alarm". Ages are as of now. */
export function displayStatus({ link, scene, ageS, silentS, unansweredS }) {
  const alarm = (title, cause) => ({ level: "alarm", title, cause });
  if (unansweredS > VIEWER_LOST_S) return alarm("LINK LOST", "This page gets no answer from masthead view.");
  if (!scene) return alarm("NO DATA", link?.trouble || "Connecting to the daemon.");
  if (silentS > link.lost_after_s) return alarm("LINK LOST", `Nothing from ${link.server} for ${duration(silentS)}.`);
  if (scene.source === "SOURCE_UNSPECIFIED") return alarm("BLIND", "Nothing has fed this daemon yet.");
  if (scene.status !== "STATUS_OK" && scene.status !== "STATUS_DEGRADED") return alarm("BLIND", faultText(scene));
  if (!(ageS < Math.max(scene.valid_for_s, link.stale_after_s))) return alarm("STALE", `The data is ${duration(ageS)} old.`);
  const delay = link.stale_after_s ? "A slow link: not for steering. " : "";
  if (scene.status === "STATUS_DEGRADED") return { level: "caution", title: "DEGRADED", cause: delay + faultText(scene) };
  if (delay) return { level: "caution", title: "DELAYED", cause: delay };
  return { level: "good", title: "OK", cause: "" };
}

function faultText(scene) {
  const faulty = scene.sensors.filter((sensor) => sensor.state !== "SENSOR_STATE_OK");
  // When the daemon goes blind because no frame arrives, it gives the same cause for every sensor that was working.
  const shared = !scene.stage_seconds.total && faulty.find((s) => s.state === "SENSOR_STATE_LATE" && s.silent_s === undefined);
  const causes = shared ? [shared.detail] : faulty.map((s) => `${s.name} is ${word(s.state, "SENSOR_STATE_")}`);
  if (!shared) {
    const doubted = scene.sensors.filter((s) => !faulty.includes(s));
    causes.push(...doubted.flatMap((s) => s.findings.filter((f) => f.degrades).map((f) => `${s.name}: ${f.text.split(";")[0]}`)));
  }
  causes.push(...scene.failures.map((failure) => `the ${failure.stage} stage failed`));
  const text = causes.join("; ") || "no sensor measures range";
  return shared ? `${text[0].toUpperCase()}${text.slice(1)}.` : text;
}
