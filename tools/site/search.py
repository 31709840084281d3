"""Score each section for each word with BM25 at build time. `search.js` only adds the scores up.

Sphinx's own search shows a page only if it has every word, so a pasted error line finds nothing.
The index is a script, and not JSON, because a page opened from disk may fetch nothing.
"""

import json
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import bm25s
import snowballstemmer
from sphinx.application import Sphinx
from sphinx.search.en import english_stopwords

from tools.site.sections import Section, sections

# A heading, or the symptom by which a signpost leads to a section, says what the section is about.
HEADING_WEIGHT = 3
# Lower than BM25's usual 0.75, so that a thorough entry is not beaten by a passing remark.
LENGTH_PENALTY = 0.5
# Words that readers use for one thing. Pages and queries are both respelled, in this order.
RESPELLINGS = [
    (r"(al|or|im|ard|om|el)is(e|ing|ation)", r"\1iz\2"),
    (r"c\+\+", "cpp"),
    (r"\benv(ironment)?s?\b", "env"),
    (r"\bvec(tor|torized)? env\b", "vecenv"),
    (r"\bstats\b", "statistics"),
    (r"\bobs\b", "observation"),
    (r"\b(eval|testing)\b", "evaluate"),
    (r"\b(lstm|rnn)s?\b", "recurrent"),
    (r"\bhugging ?face\b", "hub"),
    (r"\b(unnormalized|unscaled|denormalized?)\b", "raw"),
    (r"\b(badly|poor|poorly|terribl[ey]|awful|horribl[ey]|garbage|worse)\b", "bad"),
    (r"\b(test time|production)\b", "inference"),
    (r"\bmaskable", "mask "),
    (r"\bpytorch\b", "torch"),
    (r"\bgym\b", "gymnasium"),
    (r"\b(robots?|hardware)\b", "machine"),
    (r"\bdata sets?\b", "dataset"),
    (r"\btransfer learning\b", "fine tune"),
    (r"\b(rebuild|reconstruct)\w*", "recover"),
    (r"\bunpickl", "pickl"),
    (r"\b(upload|publish)\w*", "share"),
    (r"\b(parallel|multiple|several)\b", "many"),
    (r"\b(slower|sluggish)\b", "slow"),
    (r"\b(faster|quicker|speed up)\b", "fast"),
    (r"\bperformance\b", "score"),
    (r"\bstable[ _-]baselines ?3?", "sb3"),
    (r"\breload", "load"),
    (r"\b(lose|losing|deleted)\b", "lost"),
    (r"\b(continue|continuing|restart\w*|carry on|carries on)\b", "resume"),
]
_FILLER_WORDS = (
    "about actually after all also am any anyone can could did do does from get had has have how "
    "i just me my need really should so some still them use want way we what when where which why "
    "would you your"
)
_PART = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]{2,}")
_stem = cache(snowballstemmer.stemmer("porter").stemWord)  # the stemmer that Sphinx gives pages
_FILLER = {_stem(word) for word in [*english_stopwords, *_FILLER_WORDS.split()]}


def terms(text: str) -> list[str]:
    """The stems of the words, of the parts of a name such as `VecFrameStack`, and of each pair of
    neighbours, which favours a message's exact order."""
    words = _words(text)
    parts = [part for word in words if len(split := _PART.findall(word)) > 1 for part in split]
    stems = _stems(words)
    return stems + _stems(_words(" ".join(parts))) + [" ".join(pair) for pair in pairwise(stems)]


def _words(text: str) -> list[str]:
    for pattern, spelling in RESPELLINGS:
        text = re.sub(pattern, spelling, text, flags=re.IGNORECASE)
    return re.findall(r"[A-Za-z]\w+", text, re.ASCII)


def _stems(words: list[str]) -> list[str]:
    return [stem for word in words if (stem := _stem(word.lower())) not in _FILLER]


def index(found: list[Section]) -> dict[str, object]:
    """The sections, and for each term a flat list of section numbers and scores."""
    corpus = [_terms_of(section) for section in found]
    ranker = bm25s.BM25(b=LENGTH_PENALTY)
    ranker.index(corpus, show_progress=False)
    scores: dict[str, list[float]] = {}
    for term in sorted(set().union(*corpus)):
        column = ranker.get_scores([term])
        scores[term] = []
        for number in column.nonzero()[0].tolist():
            scores[term] += [number, round(float(column[number]), 2)]
    shown = [
        {
            "url": each.url,
            "page": each.page,
            "title": each.title,
            "kind": _kind(each),
            "texts": each.prose or each.code,
        }
        for each in found
    ]
    respellings = [(pattern, new.replace("\\", "$")) for pattern, new in RESPELLINGS]
    return {
        "sections": shown,
        "scores": scores,
        "respellings": respellings,
        "filler": sorted(_FILLER),
    }


def _kind(section: Section) -> str:
    """What sort of reader a section serves. `search.js` weighs it by the sort of query."""
    if section.url.startswith("book/troubleshooting"):
        return "fault"
    if section.url.startswith("notebooks/"):
        return "answer" if section.title.endswith("?") else "lesson"
    return "answer" if section.url.startswith(("book/recipes/", "book/start")) else "reference"


def _terms_of(section: Section) -> list[str]:
    texts = [section.title, *section.pointers] * HEADING_WEIGHT + [section.page, *section.prose]
    in_code = set(_stems(_words(" ".join(section.code))))  # a name counts once, however used
    return [term for text in texts for term in terms(text)] + sorted(in_code)


def write_index(app: Sphinx, error: Exception | None) -> None:
    """Replace Sphinx's index with ours, once the pages are written."""
    if error is None:
        site = Path(app.outdir)
        found = sections(site, [f"{name}.html" for name in sorted(app.env.found_docs)])
        data = json.dumps(index(found), separators=(",", ":"))
        script = f"globalThis.bookIndex = JSON.parse({json.dumps(data)});\n"
        (site / "searchindex.js").write_text(script, "utf-8")
