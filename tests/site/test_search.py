"""Search, with what people paste and type. None of these texts is a heading of the book."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tools.paths import HTML

pytestmark = pytest.mark.built
SEARCH = (HTML / "search.html").as_uri()
ERRORS = json.loads((Path(__file__).parent / "error_lines.json").read_text("utf-8"))
# A model wrote these without seeing the book. The addresses that answer them are model-labelled.
QUESTIONS = json.loads((Path(__file__).parent / "questions.json").read_text("utf-8"))
# A sentence, and the addresses that answer it.
SENTENCES = {
    "forgot to save vecnormalize": "#stats-lost|14_lost",
    "model performs poorly after loading": "#stats-missing",
    "my agent acts randomly once I reload it": "#stats-missing",
    "lost the pkl file, can I recover the mean and std": "#stats-lost|14_lost",
    "SubprocVecEnv is slower than DummyVecEnv": "03_dummy",
    "ep_rew_mean not showing in tensorboard": "#monitor-missing",
    "EvalCallback never runs": "#callback-interval",
    "onnx output differs from predict": "#export|export_onnx|10_export",
    "robot moves after episode is done": "#auto-reset|09_inference",
    "reward drops when I continue training": "#stats-(missing|new|frozen)|resume",
    "how to use VecNormalize without a vec env": "no_vecenv|09_inference",
    "should I normalize rewards with SAC": "05_how",
    "upload vec_normalize.pkl to huggingface": "recipes/hub|11_share",
    "MaskablePPO picks invalid actions in evaluation": "mask",
}
TRACEBACK = """Traceback (most recent call last):
  File "/home/me/rl/enjoy.py", line 14, in <module>
    env = VecNormalize.load("logs/best_model/vec_normalize.pkl", env)
  File "/home/me/.venv/site-packages/stable_baselines3/common/vec_env/vec_normalize.py", line 321, in load
    vec_normalize = pickle.load(file_handler)
"""


def first_three(page, query):
    """Search on the open page, which is quicker than loading it for each query."""
    page.locator("#search-results").evaluate("each => each.replaceChildren()")
    page.evaluate("query => search(query)", query)
    links = page.locator("#search-results li:nth-child(-n+3) > a")
    return links.evaluate_all("all => all.map(each => each.getAttribute('href'))")


def test_each_real_error_line_finds_its_entry_from_disk(visit):
    page, missed = visit(SEARCH), {}
    assert len(ERRORS) >= 20
    for error in ERRORS:
        entry = f"book/troubleshooting.html#{error['entry']}"
        for query in (error["text"], TRACEBACK + error["text"]):
            if entry not in (found := first_three(page, query)):
                missed[query] = entry, found
            else:
                assert page.locator(f'#search-results a[href="{entry}"] ~ p mark').count()
    assert not missed, [query[-80:] for query in missed]


def test_each_plain_sentence_finds_its_answer(visit):
    page = visit(SEARCH)
    found = {sentence: first_three(page, sentence) for sentence in SENTENCES}
    assert not {
        sentence: urls
        for sentence, urls in found.items()
        if not re.search(SENTENCES[sentence], " ".join(urls))
    }


def test_nine_in_ten_of_a_strangers_questions_are_answered_in_the_first_three(visit):
    page = visit(SEARCH)
    missed = [
        question
        for question, answer in QUESTIONS.items()
        if not re.search(answer, " ".join(first_three(page, question)))
    ]
    assert len(missed) <= len(QUESTIONS) / 10, missed


@pytest.mark.parametrize("phone", [False, True])
def test_from_the_middle_of_a_lesson_a_pasted_line_opens_its_entry(phone, site, visit):
    page = visit(site + "notebooks/06_save_and_load.html#exercises", phone)
    button = page.locator(".bd-header-article .search-button")
    expect(page.locator("h1").last).not_to_be_in_viewport()
    expect(button).to_be_in_viewport()
    button.click()
    page.keyboard.insert_text("BrokenPipeError: [Errno 32] Broken pipe")
    page.keyboard.press("Enter")
    best = page.locator("#search-results li").first
    expect(best.locator("p")).to_contain_text("Broken pipe")
    best.locator("a").click()
    expect(page.locator("section:has(> #worker-dead) > h3")).to_be_in_viewport()


@pytest.mark.parametrize(
    "query", ["zzzqqq", '<img src=x onerror="zzz()">', "constructor __proto__"]
)
def test_any_query_stays_text_and_gets_an_answer(query, visit):
    page = visit(f"{SEARCH}?{urlencode({'q': query})}")
    expect(page.locator(".bd-search-container input")).to_have_value(query)
    expect(page.locator("#search-summary")).not_to_be_empty()
    assert not page.locator(".bd-search-container img").count()
