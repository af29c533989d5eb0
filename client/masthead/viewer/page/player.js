// Plays a black box: pause, step, and a time bar that marks the events.

import { now, sleep } from "./clock.js";
import { $, element, setText } from "./dom.js";
import { recordedStatus } from "./status.js";
import { clockTime } from "./units.js";

const FRAME_MS = 40, RETRY_MS = 500, FETCH_MS = 10000, REFRESH_MS = 5000;

export class Player {
  link = null;
  /** The recording's time at what is shown, in which scenes are aged. */
  timeS;
  #recording;
  #wantedS;
  #steps = 0;
  #jumps = 0;
  #playing = false;
  #trouble = "";

  constructor(recording) {
    this.timeS = this.#wantedS = recording.start_s;
    $("events").append(new Option("", ""));
    this.#showTimeline(recording);
    $("player").hidden = false;
    this.#followRecording();
    $("time").addEventListener("input", () => this.#seek($("time").valueAsNumber));
    $("events").addEventListener("change", ({ target }) => {
      this.#play(false);
      this.#seek(Number(target.value));
      target.value = "";
      target.blur();
    });
    const toggle = () => this.#play(!this.#playing), back = () => this.#step(-1), on = () => this.#step(1);
    for (const [id, action] of [["play", toggle], ["step-back", back], ["step-on", on]]) $(id).addEventListener("click", action);
    addEventListener("keydown", (event) => {
      const action = { " ": !event.target.matches("button") && toggle, ArrowLeft: back, ArrowRight: on }[event.key];
      if (!action || event.altKey || event.target.matches("select")) return;
      event.preventDefault();
      action();
    });
  }

  status(latest) {
    return recordedStatus({ scene: latest?.scene, gapS: this.timeS - this.link?.time_s, trouble: this.#trouble });
  }

  /** As `Live.follow`. */
  async follow(accept) {
    for (let lastS = now(), shown = ""; ; await sleep(this.#trouble ? RETRY_MS : FRAME_MS)) {
      const endS = this.#recording.duration_s, stepS = Math.min(now() - lastS, 1) * $("pace").value;
      lastS = now();
      if (this.#playing) this.#wantedS = Math.min(this.#wantedS + stepS, endS);
      if (this.#playing && this.#wantedS === endS) this.#play(false);
      const [atS, steps, jumps] = [this.#wantedS, this.#steps, this.#jumps];
      if (shown === `${atS} ${jumps}` && !steps) continue;
      try {
        const after = shown.endsWith(` ${jumps}`) ? this.link.version : "";
        const answer = await fetch(`scene?at=${atS}&steps=${steps}&after=${after}`, { signal: AbortSignal.timeout(FETCH_MS) });
        if (!answer.ok) throw new Error(await answer.text());
        const { link, latest, known } = await answer.json();
        if (link.recording !== this.#recording.id) return location.reload();
        if (jumps === this.#jumps && steps) [this.#wantedS, this.#steps] = [link.time_s, this.#steps - steps];
        [this.link, this.timeS, this.#trouble] = [link, steps ? link.time_s : atS, ""];
        shown = `${this.timeS} ${jumps}`;
        if (known) known.capturedS = link.time_s - link.known_age_s;
        // After a jump, what the page remembers is of another time.
        if (latest) await accept(`${link.feed} ${jumps}`, { ...latest, capturedS: link.time_s - latest.scene.age_s }, known);
        if (jumps === this.#jumps) $("time").value = this.timeS;
        this.#showElapsed();
      } catch (error) {
        this.#trouble = error.name === "Error" ? error.message : "This page gets no answer from masthead view.";
      }
    }
  }

  /** A daemon may still be recording, so the time bar grows. */
  async #followRecording() {
    for (;;) {
      await sleep(REFRESH_MS);
      const about = await fetch("about", { signal: AbortSignal.timeout(FETCH_MS) }).then((answer) => answer.json()).catch(() => null);
      if (about && about.recording?.id !== this.#recording.id) return location.reload();
      if (about) this.#showTimeline(about.recording);
    }
  }

  #showTimeline(recording) {
    const { events, duration_s: durationS } = (this.#recording = recording);
    // Events are only ever added, so a list that is open keeps its place.
    for (const { time_s: timeS, kind, text } of events.slice($("ticks").children.length)) {
      $("events").append(new Option(`${clockTime(timeS)} ${kind}${text ? `: ${text}` : ""}`, timeS));
      $("ticks").appendChild(element("i", "")).dataset.kind = kind;
    }
    events.forEach((event, k) => ($("ticks").children[k].style.left = `${(100 * event.time_s) / durationS}%`));
    [$("events").options[0].text, $("time").max] = [`Events (${events.length})`, durationS];
    this.#showElapsed();
  }

  #showElapsed() {
    setText("elapsed", `${clockTime(this.timeS, 1)} / ${clockTime(this.#recording.duration_s)}`);
  }

  #play(playing) {
    if (playing && this.#wantedS >= this.#recording.duration_s) this.#seek(this.#recording.start_s);
    this.#playing = playing;
    $("play").setAttribute("aria-pressed", playing);
  }

  #seek(timeS) {
    [this.#wantedS, this.#steps, this.#jumps] = [timeS, 0, this.#jumps + 1];
  }

  #step(steps) {
    this.#play(false);
    this.#steps += steps;
  }
}
