/** The reader's files and folders, as one list of paths. No content is read here. */

/** @typedef {{path: string, file: Blob, isSample?: boolean}} Given */

const MAX_FILES = 20_000;
const TOO_MANY = "That is over the limit of 20,000 files. Give the folder of one run.";
const NEVER_AGENTS = /(^|\/)(\.git|node_modules|site-packages)\//;

/** @param {Iterable<File>} files */
export function chosen(files) {
  const given = Array.from(files, (file) => ({ path: file.webkitRelativePath || file.name, file }));
  return validated(given.filter(({ path }) => !NEVER_AGENTS.test(path)));
}

/**
 * The files so far with those just given, which replace any of the same name, and the samples.
 * @param {Given[]} held
 * @param {Given[]} given
 */
export function added(held, given) {
  const paths = new Set(given.map(({ path }) => path));
  return validated([...held.filter((each) => !each.isSample && !paths.has(each.path)), ...given]);
}

/**
 * Call this during the drop event: the browser empties `transfer` afterwards.
 * @param {DataTransfer} transfer
 */
export async function dropped(transfer) {
  const entries = Array.from(transfer.items, (item) => item.webkitGetAsEntry());
  if (!entries.some((entry) => entry?.isDirectory)) return chosen(transfer.files);
  /** @type {Given[]} */
  const given = [];
  for (const entry of entries) if (entry) await collect(entry, given);
  return validated(given);
}

/**
 * @param {FileSystemEntry} entry
 * @param {Given[]} given
 */
async function collect(entry, given) {
  if (given.length > MAX_FILES) throw new Error(TOO_MANY);
  const path = entry.fullPath.slice(1);
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    given.push({ path, file: await new Promise((done, fail) => fileEntry.file(done, fail)) });
  } else if (!NEVER_AGENTS.test(`${path}/`)) {
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    /** @returns {Promise<FileSystemEntry[]>} at most 100 at a time */
    const next = () => new Promise((done, fail) => reader.readEntries(done, fail));
    for (let batch = await next(); batch.length; batch = await next()) {
      await Promise.all(batch.map((child) => collect(child, given)));
    }
  }
}

/** @param {Given[]} given */
function validated(given) {
  if (!given.length) throw new Error("There is no file in that.");
  if (given.length > MAX_FILES) throw new Error(TOO_MANY);
  const paths = new Set();
  for (const { path } of given) {
    if (paths.has(path)) throw new Error(`Two files are named ${path}. Give their folder instead.`);
    paths.add(path);
  }
  return given;
}
