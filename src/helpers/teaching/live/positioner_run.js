/** The book's `Positioner`, driven by an agent from one of several loops, a tick at a time. */

import { loadNetwork, normalize } from "./agent.js";
import { clamp } from "./widget.js";

/** @import { Layer, Statistics } from "./agent.js" */
/**
 * @typedef {object} PositionerSettings
 * @property {Layer[]} layers
 * @property {Statistics} statistics
 * @property {number} travel
 * @property {number} speed
 * @property {number} homingSpeed
 * @property {number} tolerance
 * @property {number} maxSteps
 * @property {number} jobTicks
 */

/**
 * Each loop steps until the episode ends, and then makes no further call.
 * @type {Record<string, {vecEnv: boolean, terminates: boolean, truncates: boolean, homes: boolean}>}
 */
const LOOPS = {
  "auto-reset": { vecEnv: true, terminates: true, truncates: true, homes: true },
  "termination off": { vecEnv: true, terminates: false, truncates: true, homes: true },
  "time limit off too": { vecEnv: true, terminates: false, truncates: false, homes: true },
  "home only once": { vecEnv: true, terminates: true, truncates: true, homes: false },
  "plain env": { vecEnv: false, terminates: true, truncates: true, homes: true },
};

export class PositionerRun {
  /** @param {PositionerSettings} settings */
  constructor(settings) {
    this.settings = settings;
    this.network = loadNetwork(settings.layers);
    this.loop = "auto-reset";
    this.normalized = true;
    this.target = [135, 65];
    this.position = [0, 0];
    /** @type {"stepping" | "homing" | "stopped"} */
    this.phase = "stepping";
    /** @type {{position: number[], homing: boolean}[]} one for each tick of this job */
    this.history = [];
    /** @type {number[] | null} the position in the VecEnv's `terminal_observation` */
    this.terminalPosition = null;
    this.lastTick = 0; // where the chart ends; a knock moves it on
    this.startJob();
  }

  startJob() {
    this.position = [0, 0];
    this.phase = "stepping";
    this.history = [{ position: this.position, homing: false }];
    this.terminalPosition = null;
    this.lastTick = this.settings.jobTicks;
  }

  tick() {
    const { speed, homingSpeed } = this.settings;
    const { phase } = this;
    if (phase === "stepping") this.move(this.action.map((each) => Math.fround(speed * each)));
    if (phase === "homing") this.move([-homingSpeed, -homingSpeed]);
    this.history.push({ position: this.position, homing: phase === "homing" });
    if (phase === "stepping") this.stopIfDone();
    if (this.phase === "homing" && !this.position.some(Boolean)) this.phase = "stopped";
  }

  stopIfDone() {
    const { vecEnv, terminates, truncates, homes } = LOOPS[this.loop];
    const terminated = terminates && this.error <= this.settings.tolerance;
    const truncated = truncates && this.ticks >= this.settings.maxSteps;
    if (!terminated && !truncated) return;
    if (vecEnv) this.terminalPosition = this.position;
    this.phase = vecEnv && homes ? "homing" : "stopped";
  }

  /** @param {number[]} distances */
  move(distances) {
    this.position = this.position.map((x, i) => clamp(x + distances[i], 0, this.settings.travel));
  }

  get ticks() {
    return this.history.length - 1;
  }

  get toGo() {
    return this.target.map((target, i) => target - this.position[i]);
  }

  /** The larger of the two distances from the target, in mm. */
  get error() {
    return Math.max(...this.toGo.map(Math.abs));
  }

  get raw() {
    return [...this.position, ...this.toGo].map(Math.fround);
  }

  get seen() {
    return this.normalized ? normalize(this.raw, this.settings.statistics) : this.raw;
  }

  get action() {
    return this.network(this.seen).map((each) => clamp(each, -1, 1));
  }
}
