/** The cards of `report.py` as elements. Whatever came from a file is added as text, never as HTML. */

import { featureTable } from "./features.js";
import { button, html } from "./widget.js";

/** @import { Table } from "./features.js" */
/** @typedef {Record<"code" | "severity" | "title" | "message" | "fix" | "entry", string>} Finding */
/** @typedef {{exact: boolean} & Record<"text" | "name" | "base64" | "advice", string>} Recovery */
/**
 * @typedef {object} Card a model, or a statistics file that has none
 * @property {string} verdict
 * @property {"proved" | "open" | "refused"} state
 * @property {string} reason
 * @property {string} advice
 * @property {string | null} model
 * @property {string | null} statistics
 * @property {Finding[]} findings a refusal comes first
 * @property {string} command
 * @property {string} [code] whether the zip holds any
 * @property {boolean} [canPutInside]
 * @property {Table} [table]
 * @property {Recovery} [recovery]
 */
/** @typedef {{cards: Card[], headline?: string, skipped?: string[], error?: string}} Report */
/** @typedef {(model: string, statistics: string) => Promise<string>} PutInside gives base64 */

const MOST_OPEN = 3;

/**
 * @param {Report} report
 * @param {PutInside} putInside
 */
export function reportView({ cards, headline, skipped, error }, putInside) {
  const parts = [];
  if (error) parts.push(html("p", { class: "check-error" }, error));
  if (headline) parts.push(html("p", { class: "check-headline" }, headline));
  for (const card of cards) {
    const names = [...new Set([card.model, card.statistics])].filter(Boolean).join(" + ");
    const element = html(
      "details",
      { class: "check-card", "data-state": card.state },
      html("summary", {}, html("b", {}, card.verdict), " ", html("span", {}, names)),
    );
    const fill = () => element.append(html("div", {}, ...cardBody(card, putInside)));
    element.open = cards.length <= MOST_OPEN;
    if (element.open) fill();
    else element.addEventListener("toggle", fill, { once: true });
    parts.push(element);
  }
  if (skipped?.length) parts.push(html("p", {}, `Left out: ${skipped.join(", ")}.`));
  return parts;
}

/**
 * @param {Card} card
 * @param {PutInside} putInside
 */
function cardBody(card, putInside) {
  const { reason, advice, model, statistics, findings, code, table, recovery } = card;
  const refusal = card.state === "refused" ? findings[0] : undefined;
  /** @type {HTMLElement[]} */
  const parts = [html("p", { class: "check-reason" }, reason)];
  if (recovery) parts.push(recoveryView(recovery));
  if (advice) parts.push(html("p", {}, html("b", {}, "What to do")));
  parts.push(...snippet(advice, refusal && entryLink(refusal)));
  if (card.canPutInside && model && statistics) {
    const name = `${model
      .split("/")
      .at(-1)
      ?.replace(/\.zip$/i, "")}_with_statistics.zip`;
    const offer = button("Download the zip with its statistics inside", async () =>
      download(name, decoded(await putInside(model, statistics))),
    );
    const how = { href: "../notebooks/06_save_and_load.html#the-fix", target: "_blank" };
    parts.push(html("p", { class: "check-actions" }, offer, html("a", how, "How to load it")));
  }
  if (code) parts.push(html("p", {}, code));
  parts.push(...findings.filter((each) => each !== refusal).map(findingView));
  if (table) {
    const offer = button("Download the statistics as JSON", () =>
      download("statistics.json", table.json),
    );
    parts.push(...featureTable(table), html("p", { class: "check-actions" }, offer));
  }
  return [...parts, html("p", {}, "In a terminal: ", html("code", {}, card.command))];
}

/**
 * @param {string} fix Python, whose opening comments are shown as prose
 * @param {HTMLElement} [link]
 */
function snippet(fix, link) {
  const comments = /^(# .*\n?)*/.exec(fix)?.[0] ?? "";
  const advice = html("p", {}, comments.replace(/^# /gm, ""));
  const text = fix.slice(comments.length);
  const lines = html("pre", { tabindex: 0 }, text);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(lines); // a page on plain http has no clipboard
    await navigator.clipboard?.writeText(text);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected: now copy it";
  });
  const actions = html("p", { class: "check-actions" });
  if (text) actions.append(copy);
  if (link) actions.append(link);
  return text ? [advice, lines, actions] : [advice, actions];
}

/** @param {Finding} finding */
function entryLink({ code, entry }) {
  return html("a", { href: `../${entry}`, target: "_blank" }, `Read about ${code}`);
}

/** @param {Finding} finding */
function findingView(finding) {
  const { severity, title, message, fix } = finding;
  const heading = `${severity[0].toUpperCase()}${severity.slice(1)}: ${title}`;
  return html(
    "div",
    { class: "check-finding", "data-severity": severity },
    html("p", {}, html("b", {}, heading)),
    html("p", {}, message),
    ...snippet(fix, entryLink(finding)),
  );
}

/** @param {Recovery} recovery */
function recoveryView({ exact, text, name, base64, advice }) {
  const heading = exact
    ? "The statistics can be recovered exactly from this zip"
    : "Statistics can be read from this zip, but are not proved exact";
  const lesson = { href: "../notebooks/14_lost_statistics.html", target: "_blank" };
  const offer = button("Download the recovered statistics", () => download(name, decoded(base64)));
  return html(
    "div",
    { class: "check-finding check-recovery" },
    html("p", {}, html("b", {}, heading)),
    html("pre", { tabindex: 0 }, html("span", {}, text)),
    html("p", { class: "check-actions" }, offer, html("a", lesson, "How it works")),
    ...snippet(advice),
  );
}

/** @param {string} base64 */
function decoded(base64) {
  return Uint8Array.from(atob(base64), (each) => each.charCodeAt(0));
}

/**
 * @param {string} name
 * @param {BlobPart} content
 */
function download(name, content) {
  html("a", { href: URL.createObjectURL(new Blob([content])), download: name }).click();
}
