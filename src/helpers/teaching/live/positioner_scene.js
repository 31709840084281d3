import { html, rounded, set, svg } from "./widget.js";

/** @import { PositionerRun } from "./positioner_run.js" */

const TOP = 34; // pixels, at full travel
const HEIGHT = 170;

/** A chart recorder: the two actuators on the right, and the traces that they have drawn. */
export class PositionerScene {
  /** @param {PositionerRun} run */
  constructor(run) {
    this.run = run;
    const { travel, maxSteps } = run.settings;
    const bottom = TOP + HEIGHT;
    this.actuators = ["A", "B"].map((letter, i) => {
      const x = `${83 + 10 * i}%`;
      const block = svg("rect", { x: -12, y: -9, width: 24, height: 18, rx: 4 });
      return {
        band: svg("rect", { class: "band", x: "12%", width: "86%" }),
        rail: svg("line", { class: "rail", x1: x, x2: x, y1: TOP, y2: bottom }),
        rod: svg("line", { class: "rod", x1: x, x2: x, y1: bottom }),
        carriage: svg("svg", { class: "carriage", x }, block, svg("text", { y: 4 }, letter)),
        trace: svg("path", { class: "trace" }),
        homing: svg("path", { class: "trace homing" }),
      };
    });
    // The traces are drawn in ticks and millimetres.
    this.axis = svg("path", { class: "axis" });
    this.limit = svg("text", { y: bottom + 18 }, `step ${maxSteps}`);
    this.chart = svg(
      "svg",
      { x: "12%", y: TOP, width: "64%", height: HEIGHT, preserveAspectRatio: "none" },
      this.axis,
      svg("path", { class: "axis limit", d: `M${maxSteps} 0V${travel}` }),
      ...this.actuators.flatMap(({ trace, homing }) => [trace, homing]),
    );
    const picture = svg(
      "svg",
      { width: "100%", height: 232, role: "img", "aria-label": "Two actuators, and their traces" },
      ...this.actuators.map(({ band }) => band),
      ...[0, travel / 2, travel].map((mm) => svg("text", { x: "7%", y: this.y(mm) + 4 }, `${mm}`)),
      svg("text", { x: "7%", y: TOP + 17 }, "mm"),
      svg("text", { x: "72%", y: bottom + 18 }, "time →"),
      this.limit,
      this.chart,
      ...this.actuators.flatMap(({ rail, rod, carriage }) => [rail, rod, carriage]),
    );
    this.status = html("p", { class: "badge" });
    this.element = html("div", { class: "scene" }, picture, this.status);
  }

  /** @param {number} mm */
  y(mm) {
    return TOP + HEIGHT * (1 - mm / this.run.settings.travel);
  }

  draw() {
    const { history, position, target, phase, error, lastTick, settings } = this.run;
    set(this.chart, { viewBox: `0 0 ${lastTick} ${settings.travel}` });
    set(this.axis, { d: `M0 0V${settings.travel}H${lastTick}` });
    set(this.limit, { x: `${12 + (64 * settings.maxSteps) / lastTick}%` });
    const firstHoming = history.findIndex((tick) => tick.homing);
    const lastHoming = history.findLastIndex((tick) => tick.homing);
    this.actuators.forEach(({ band, rod, carriage, trace, homing }, i) => {
      const top = this.y(target[i] + settings.tolerance);
      set(band, { y: top, height: this.y(target[i] - settings.tolerance) - top });
      set(rod, { y2: this.y(position[i]) });
      set(carriage, { y: this.y(position[i]) });
      const points = history.map((tick, time) => `${time} ${settings.travel - tick.position[i]}`);
      set(trace, { d: `M${points.join("L")}` });
      const home = points.slice(firstHoming - 1, lastHoming + 1);
      set(homing, { d: firstHoming < 0 ? "" : `M${home.join("L")}` });
    });
    const away = error > settings.tolerance;
    const place = away ? `${rounded(Math.round(error))} mm off target` : "on target";
    const statuses = {
      stepping: `The agent is driving: ${place}`,
      homing: "reset() is driving the machine home",
      stopped: `Your loop has ended: ${place}`,
    };
    this.status.textContent = statuses[phase];
    const wrong = phase === "homing" || (phase === "stopped" && away);
    this.status.classList.toggle("bad", wrong);
    this.element.dataset.setup = wrong ? "off target" : "";
  }
}
