/** The page "Check my files". Until this has run, the page offers only the command. */

import { added, chosen, dropped } from "./files.js";
import { Python } from "./python.js";
import { reportView } from "./view.js";
import { button, html } from "./widget.js";

/** @import { Given } from "./files.js" */
/** @import { Manifest } from "./python.js" */

const FILES = new URL("python/", import.meta.url).href;

/** @param {Manifest} manifest */
function checker(manifest) {
  const status = html("p", { role: "status" });
  const progress = html("progress", { hidden: "", "aria-label": "Progress" });
  const results = html("div", { class: "check-results" });
  /** @type {Python | undefined} */
  let python;
  let latest = 0;
  /** @type {Given[]} */
  let held = [];
  const again = button("Start again", clear);
  again.hidden = true;

  function clear() {
    latest++;
    held = [];
    status.replaceChildren();
    results.replaceChildren();
    again.hidden = progress.hidden = true;
  }

  /** Python is fetched at the first sign that the reader has files, and kept. */
  function started() {
    if (!python || python.hasFailed) python = new Python(manifest, showDownload);
    return python;
  }

  /** @param {number} share */
  function showDownload(share) {
    if (share < 1) progress.value = share;
    else progress.removeAttribute("value");
  }

  /** @param {() => Given[] | Promise<Given[]>} gather */
  async function check(gather) {
    const turn = ++latest;
    /** @param {string} text */
    const say = (text, busy = false, failed = false) => {
      if (turn !== latest) return; // other files came since
      status.textContent = text;
      status.className = failed ? "check-error" : "";
      progress.hidden = !busy;
    };
    results.replaceChildren();
    try {
      say("Loading Python into your browser. Only the first check waits for this.", true);
      const running = started();
      const given = added(held, await gather());
      if (turn === latest) held = given;
      again.hidden = !held.length;
      const files = given.length === 1 ? "1 file" : `${given.length.toLocaleString("en")} files`;
      await running.ready;
      say(`Checking ${files}…`, true);
      const report = await running.run(given, "report");
      const view = reportView(report, (...pair) =>
        started().run(given, "zip_with_statistics", ...pair),
      );
      if (turn === latest) results.replaceChildren(...view);
      say(`Checked ${files}.${given[0].isSample ? "" : " Any that you choose next are added."}`);
    } catch (error) {
      say(error instanceof Error ? error.message : `${error}`, false, true);
    }
  }

  /**
   * @param {string} text
   * @param {string} kind the input's attribute
   */
  function picker(text, kind) {
    const input = html("input", { type: "file", [kind]: "" });
    input.addEventListener("click", started);
    input.addEventListener("change", () => {
      const files = [...(input.files ?? [])];
      input.value = ""; // so that the same files can be chosen again
      check(() => chosen(files));
    });
    return html("label", {}, text, input);
  }

  const area = html(
    "div",
    { class: "check-drop" },
    html("p", { class: "check-invitation" }, "Drop your files here"),
    html("p", {}, "A model zip, a statistics file, several of each, or a whole folder"),
    html("p", {}, picker("Choose files", "multiple"), picker("Choose a folder", "webkitdirectory")),
  );
  // The whole page takes a drop, since a near miss would make the browser leave it for the file.
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, (event) => {
      const transfer = event.dataTransfer;
      if (!transfer?.types.includes("Files")) return;
      event.preventDefault();
      area.classList.toggle("check-over", type === "dragover");
      if (type === "drop") check(() => dropped(transfer));
      else if (!python) started();
    });
  }
  const samples = Object.entries(manifest.samples).map(([text, names]) =>
    button(text, () => {
      clear();
      check(() => Promise.all(names.map(sample)));
    }),
  );
  const buttons = html("p", { class: "check-samples" }, ...samples, again);
  return [area, buttons, status, progress, results];
}

/** @param {string} path */
async function sample(path) {
  return { path, file: await (await fetch(FILES + path)).blob(), isSample: true };
}

const response = location.protocol === "file:" ? null : await fetch(`${FILES}manifest.json`);
const manifest = response?.ok && (await response.json());
if (manifest) document.querySelector("#checker")?.replaceChildren(...checker(manifest));
