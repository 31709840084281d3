/** Runs the book's package under Pyodide, away from the page so that the page never freezes. */

/** @import { Given } from "./files.js" */
/** @import { Manifest } from "./python.js" */

const FILES = new URL("python/", import.meta.url).href;
const MOUNT = "/mnt";

/** @type {any} */
let pyodide;
/** @type {any} */
let report;

/**
 * Tell the page how much has arrived. Pyodide has no hook for that, and calls the global `fetch`.
 * @param {number} total
 */
function reportDownloads(total) {
  const plainFetch = self.fetch;
  let bytes = 0;
  self.fetch = async (...request) => {
    const response = await plainFetch(...request);
    if (!response.ok) {
      postMessage({ failure: `${response.url} gave status ${response.status}` });
      return response;
    }
    const counter = new WritableStream({
      write(chunk) {
        bytes += chunk.length;
        postMessage({ progress: bytes / total });
      },
    });
    response.clone().body?.pipeTo(counter);
    return response;
  };
}

/** @param {Manifest} manifest */
async function start({ archives, bytes }) {
  reportDownloads(bytes);
  const [python, ...contents] = await Promise.all([
    import(`${FILES}pyodide.mjs`).then(({ loadPyodide }) => loadPyodide({ indexURL: FILES })),
    ...archives.map((name) => fetch(FILES + name).then((response) => response.arrayBuffer())),
  ]);
  pyodide = python;
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const content of contents) pyodide.unpackArchive(content, "zip", { extractDir });
  report = pyodide.pyimport("tools.site.check.report");
  pyodide.FS.mkdir(MOUNT);
}

/**
 * The files are mounted read-only and read on demand, so a replay buffer among them costs nothing.
 * @param {Given[]} given
 * @param {string[]} call a function of `report.py`, and its arguments after the folder
 */
function run(given, [name, ...rest]) {
  const blobs = given.map(({ path, file }) => ({ name: `files/${path}`, data: file }));
  pyodide.FS.mount(pyodide.FS.filesystems.WORKERFS, { blobs }, MOUNT);
  try {
    return JSON.parse(report[name](`${MOUNT}/files`, ...rest));
  } finally {
    pyodide.FS.unmount(MOUNT);
  }
}

addEventListener("message", async ({ data: { manifest, given, call, reply } }) => {
  try {
    reply.postMessage(manifest ? await start(manifest) : run(given, call));
  } catch (error) {
    postMessage({ failure: `${error}`.trim().split("\n").at(-1) });
  }
});
addEventListener("unhandledrejection", ({ reason }) => postMessage({ failure: `${reason}` }));
