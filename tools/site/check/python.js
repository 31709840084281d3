/** The page's end of `worker.js`. */

/** @import { Given } from "./files.js" */
/** @typedef {{archives: string[], bytes: number, samples: Record<string, string[]>}} Manifest */

export class Python {
  /**
   * Start downloading.
   * @param {Manifest} manifest
   * @param {(share: number) => void} onProgress
   */
  constructor(manifest, onProgress) {
    this.worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    this.hasFailed = false;
    /** @type {Promise<never>} */
    this.failure = new Promise((_, reject) => {
      /** @param {string} reason */
      const fail = (reason) => {
        this.hasFailed = true;
        this.worker.terminate();
        reject(new Error(`Python stopped: ${reason}. Try again, or use the command below.`));
      };
      this.worker.addEventListener("error", (event) => fail(event.message ?? "it did not load"));
      this.worker.addEventListener("message", ({ data }) => {
        if (data.failure) fail(data.failure);
        else onProgress(data.progress);
      });
    });
    this.ready = this.ask({ manifest });
    this.ready.catch(() => {}); // it is reported when someone waits for it
  }

  /**
   * @param {Given[]} given
   * @param {string[]} call a function of `report.py`, and its arguments after the folder
   */
  async run(given, ...call) {
    await this.ready; // so every download has ended before the worker sees a file
    return this.ask({ given, call });
  }

  /** @param {object} question */
  ask(question) {
    const { port1, port2 } = new MessageChannel();
    const answer = new Promise((resolve) => {
      port1.onmessage = ({ data }) => resolve(data);
    });
    this.worker.postMessage({ ...question, reply: port2 }, [port2]);
    return Promise.race([answer, this.failure]);
  }
}
