/** `<live-positioner>`: lesson 09's laboratory. */

import { normalize } from "./agent.js";
import { Clock } from "./clock.js";
import { PositionerRun } from "./positioner_run.js";
import { PositionerScene } from "./positioner_scene.js";
import { Readings } from "./readings.js";
import { Tally } from "./tally.js";
import { button, choice, defineWidget, html } from "./widget.js";

/** @type {Record<string, string>} */
const NOTES = {
  "auto-reset": "A VecEnv calls reset() inside the step that ends the episode.",
  "termination off": "A VecEnv. Arriving no longer ends the episode, but the time limit does.",
  "time limit off too": "A VecEnv that never sees an episode end, so the agent keeps holding.",
  "home only once": "A VecEnv still calls reset(), but only the first call moves the machine.",
  "plain env": "No VecEnv. The env resets only when you say so.",
};
const READINGS = ["A's position", "B's position", "A to go", "B to go"];
const TRAINED_TARGETS = [
  { letter: "A", min: 110, max: 160 },
  { letter: "B", min: 40, max: 90 },
];
const TICK_MS = 90;
const SETTLING_TICKS = 20;
const KNOCK_MM = 30;

/**
 * @param {PositionerRun} run
 * @param {HTMLElement} host
 */
function positionerLab(run, host) {
  const { statistics, travel } = run.settings;
  const scene = new PositionerScene(run);
  const readings = new Readings(READINGS, statistics.clip[0]);
  const tally = new Tally("Distance from the target after each job (mm)", travel);
  const clock = new Clock(host, TICK_MS, tick, draw);
  const note = html("p", { class: "note", role: "status" });
  const terminal = html("p", { class: "note terminal" });
  let tallied = false;

  const targets = TRAINED_TARGETS.map(({ letter, min, max }, i) => {
    const slider = html("input", { type: "range", min, max, value: run.target[i] });
    slider.addEventListener("input", () => {
      run.target[i] = slider.valueAsNumber;
      draw();
    });
    slider.addEventListener("change", respond);
    return html("label", {}, `Target ${letter}`, slider);
  });

  /** Time stands still at the end of a job: a replay would look like a reset. */
  function tick() {
    if (run.ticks >= run.lastTick) return;
    run.tick();
    const name = run.normalized ? run.loop : `${run.loop}, raw`;
    const setup = run.error > run.settings.tolerance ? "off target" : "";
    if (run.ticks === run.lastTick && !tallied) {
      tally.add(name, setup, run.error);
      tallied = true;
    }
  }

  /** Give the agent time to respond to a change. While the clock is paused, show how that ends. */
  function respond() {
    run.lastTick = Math.max(run.lastTick, run.ticks + SETTLING_TICKS);
    while (!clock.playing && run.ticks < run.lastTick) tick();
    draw();
  }

  function restart() {
    tallied = false;
    run.startJob();
    respond();
  }

  function draw() {
    scene.draw();
    readings.draw(run.raw, run.seen, normalize(run.raw, statistics));
    if (note.textContent !== NOTES[run.loop]) note.textContent = NOTES[run.loop];
    const last = run.terminalPosition?.map((mm) => mm.toFixed(0));
    const holds = last ? `A at ${last[0]} mm and B at ${last[1]} mm, once unnormalized` : "none";
    terminal.replaceChildren(html("code", {}, "terminal_observation"), `: ${holds}`);
  }

  /** @param {string} loop */
  function useLoop(loop) {
    run.loop = loop;
    restart();
  }

  /** @param {string} setup */
  function useStatistics(setup) {
    run.normalized = setup === "right";
    restart();
  }

  function knock() {
    run.move([-KNOCK_MM, KNOCK_MM]);
    respond();
  }

  restart();
  return html(
    "div",
    { class: "widget moving" },
    html("p", { class: "title" }, "Which loops leave the machine where the agent put it?"),
    choice("Loop", Object.keys(NOTES), useLoop),
    note,
    scene.element,
    html(
      "div",
      { class: "controls" },
      clock.button,
      button("Knock the actuators", knock),
      button("New job from home", restart),
    ),
    html(
      "div",
      { class: "columns" },
      choice("Statistics", ["right", "missing"], useStatistics),
      html("div", { class: "targets" }, ...targets),
    ),
    readings.element,
    terminal,
    tally.element,
  );
}

defineWidget("positioner", (settings, host) => {
  const run = new PositionerRun(settings);
  Object.assign(host, { run }); // for the browser's console, and for tests
  return positionerLab(run, host);
});
