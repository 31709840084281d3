// The search page. tools/site/search.py scores every section for every term; this adds the scores up.
/* global bookIndex, Stemmer */

/** @typedef {{url: string, page: string, title: string, kind: string, texts: string[]}} Section */

const MOST_RESULTS = 15;
const EXCERPT_LENGTH = 280;
const WORD = /[a-z]\w+/gi;
const PART = /[A-Z]?[a-z0-9]+|[A-Z]{2,}/g;
const MESSAGE = /Error|Exception|Warning/;
/** @type {Map<string, number[]>} For each term: a section's number, its score, the next number... */
const scores = new Map(Object.entries(bookIndex.scores));
const stemmer = new Stemmer();

/** @type {Set<string>} */
const filler = new Set(bookIndex.filler);
// How much each kind of section counts: whoever asks how wants an answer, and the rest have a fault.
/** @type {Record<string, Record<string, number>>} */
const WEIGHTS = {
  question: { answer: 1.4, fault: 1, lesson: 1, reference: 0.8 },
  symptom: { answer: 1.3, fault: 1.3, lesson: 1, reference: 0.8 },
};
const QUESTION = /^\s*(how|what|which|when|where|should|must|do|does|can|is|are)\b/i;

/** @param {string} text */
function words(text) {
  let spelled = text;
  for (const [pattern, spelling] of bookIndex.respellings) {
    spelled = spelled.replace(new RegExp(pattern, "gi"), spelling);
  }
  return [...(spelled.match(WORD) ?? [])];
}

/**
 * @param {string[]} all
 * @returns {string[]}
 */
function stems(all) {
  return all.map((word) => stemmer.stemWord(word.toLowerCase())).filter((stem) => !filler.has(stem));
}

/**
 * The terms, as `terms` in search.py makes them, and how much each counts. A word counts 1.
 * @param {string} text
 * @returns {Map<string, number>}
 */
function terms(text) {
  const all = words(text);
  const whole = stems(all);
  const parts = all.flatMap((word) => word.match(PART) ?? []);
  const pairs = whole.slice(1).map((stem, before) => `${whole[before]} ${stem}`);
  const weights = new Map();
  for (const part of stems(words(parts.join(" ")))) weights.set(part, 0.5);
  for (const pair of pairs) weights.set(pair, MESSAGE.test(text) ? 0.9 : 0.3);
  for (const stem of whole) weights.set(stem, 1);
  return new Map([...weights].filter(([term]) => scores.has(term)));
}

/**
 * A pasted traceback or warning from its last message on. The paths before that name no fault.
 * @param {string} query
 */
function lastMessage(query) {
  const names = /\b(\w+(Error|Exception|Warning)|(\w+\.)+[A-Z]\w+)(:|\s*$)/g;
  const start = [...query.matchAll(names)].at(-1)?.index;
  return /\.py\b/.test(query.slice(0, start ?? 0)) ? query.slice(start) : query;
}

/**
 * @param {Map<string, number>} wanted
 * @param {Record<string, number>} kinds
 * @returns {Section[]} the best first
 */
function rank(wanted, kinds) {
  /** @type {Map<number, {score: number, words: number}>} */
  const totals = new Map();
  for (const [term, weight] of wanted) {
    const list = scores.get(term) ?? [];
    for (let at = 0; at < list.length; at += 2) {
      const total = totals.get(list[at]) ?? { score: 0, words: 0 };
      total.score += weight * list[at + 1];
      if (weight === 1) total.words += 1;
      totals.set(list[at], total);
    }
  }
  // A section that has more of the query's words beats one that repeats a few.
  const fits = [...totals].map(([number, total]) => {
    const section = bookIndex.sections[number];
    return { section, fit: total.score * (1 + total.words) * kinds[section.kind] };
  });
  const best = fits.sort((a, b) => b.fit - a.fit).slice(0, MOST_RESULTS);
  return best.map((each) => each.section);
}

/**
 * The section's text from the sentence that has the rarest of the wanted terms, with those marked.
 * @param {Section} section
 * @param {Map<string, number>} wanted
 */
function excerpt(section, wanted) {
  const sentences = section.texts.flatMap((text) => text.split(/(?<=[.?!]) (?=[A-Z])/));
  const rarity = (/** @type {string} */ term) =>
    wanted.has(term) ? Math.log((2 * bookIndex.sections.length) / (scores.get(term)?.length ?? 1)) : 0;
  const fits = sentences.map((each) => [...terms(each).keys()].reduce((sum, term) => sum + rarity(term), 0));
  let text = sentences.slice(fits.indexOf(Math.max(...fits))).join(" ");
  if (text.length > EXCERPT_LENGTH) text = text.slice(0, EXCERPT_LENGTH).replace(/ \S*$/, " …");
  const paragraph = document.createElement("p");
  for (const piece of text.split(/([a-z]\w+)/i)) {
    const isWanted = stems(words(piece)).some((stem) => wanted.has(stem));
    paragraph.append(isWanted ? element("mark", { textContent: piece }) : piece);
  }
  return paragraph;
}

/**
 * @param {string} name
 * @param {object} properties
 */
function element(name, properties) {
  return Object.assign(document.createElement(name), properties);
}

/** @param {string} query */
function search(query) {
  const wanted = terms(lastMessage(query));
  const found = rank(wanted, QUESTION.test(query) ? WEIGHTS.question : WEIGHTS.symptom);
  for (const section of found) {
    const item = document.createElement("li");
    item.append(element("a", { href: section.url, textContent: section.title }));
    if (section.page !== section.title) item.append(element("small", { textContent: section.page }));
    item.append(excerpt(section, wanted));
    document.querySelector("#search-results")?.append(item);
  }
  const summary = document.querySelector("#search-summary");
  if (found.length) {
    summary?.append("The sections that fit best come first.");
  } else if (query.trim()) {
    const link = element("a", { href: "book/troubleshooting.html", textContent: "troubleshooting" });
    summary?.append("The book has none of those words. Look for your symptom under ", link, ".");
  }
}

const query = new URLSearchParams(location.search).get("q") ?? "";
const field = /** @type {HTMLInputElement} */ (document.querySelector(".bd-search-container input"));
field.value = query;
field.focus();
search(query);
