"""Each calculator, typed into as a reader would, against the Python that its lesson shows."""

import ast
import math
import random

import pytest
from playwright.sync_api import expect

from helpers.teaching.live import calculators
from tests.site.widgets import output_of, page_with
from tools.fingerprint import code_of
from tools.paths import HTML, lesson_numbered

pytestmark = pytest.mark.built
CALCULATORS = {
    "schedule": (2, calculators.schedule_calculator),
    "collection_seconds": (3, calculators.collection_calculator),
    "speed_up": (4, calculators.amdahl_calculator),
}


def from_lesson(name):
    lesson, namespace = lesson_numbered(CALCULATORS[name][0]), {"math": math}
    nodes = ast.parse(code_of(lesson)).body
    definition = next(node for node in nodes if getattr(node, "name", None) == name)
    exec(ast.unparse(definition), namespace)
    return namespace[name]


@pytest.fixture
def calculator(visit, tmp_path):
    def open_calculator(name, **options):
        function = from_lesson(name)
        html = output_of(CALCULATORS[name][1], function)
        return function, visit(page_with(html, tmp_path), **options)

    return open_calculator


def fill(page, values):
    for box, value in zip(page.get_by_role("textbox").all(), values, strict=True):
        box.fill(str(value))


def seconds(page):
    return [float(each.get_attribute("value")) for each in page.locator("data").all()]


def test_the_schedule_is_lesson_02s(calculator):
    schedule, page = calculator("schedule")
    draw = random.Random(0).randint
    most = dict(n_envs=70, steps=10**7, n_steps=3000, batch_size=500, n_epochs=30, train_freq=9)
    most |= dict(gradient_steps=5, eval_freq=20_000, save_freq=90_000)
    for option in ["nothing", "batch_size × n_envs", "the fix"] * 2:
        run = {name: draw(1, high) for name, high in most.items()}
        fill(page, run.values())
        page.get_by_role("radio", name=option).check()
        changed = dict(
            pair.split("=") for pair in page.locator("code").text_content().split(", ") if pair
        )
        assert bool(changed) == (option != "nothing")
        one = schedule(**run | {"n_envs": 1})
        many = schedule(**run | {name: int(value) for name, value in changed.items()})
        rows = [row.split("\t")[:3] for row in page.locator("tbody tr").all_inner_texts()]
        assert rows == [[name, f"{one[name]:,}", f"{many[name]:,}"] for name in one]


def test_the_fix_keeps_one_envs_schedule(calculator):
    _, page = calculator("schedule")
    expect(page.get_by_role("status")).to_contain_text("5 of these 6 counts")
    page.get_by_role("radio", name="the fix").check()
    expect(page.get_by_role("status")).to_contain_text("every count is close")


def test_the_time_to_collect_is_lesson_03s(calculator):
    collection_seconds, page = calculator("collection_seconds")
    rng = random.Random(0)
    for waiting in [False, True] * 4:
        run = dict(step_ms=10 ** rng.uniform(-2, 1), n_envs=rng.randint(1, 32))
        run |= dict(cores=rng.randint(1, 16), message_ms=rng.random(), steps=rng.randint(1, 10**8))
        fill(page, run.values())
        page.get_by_role("radio", name="waiting" if waiting else "computing").check()
        wanted = collection_seconds(**run, waiting=waiting)
        assert seconds(page) == pytest.approx(list(wanted.values()))
        assert page.get_by_role("status").inner_text().startswith(min(wanted, key=wanted.get))


def test_the_step_cost_that_it_names_is_a_tie(calculator):
    _, page = calculator("collection_seconds")
    tie = page.locator(".note").inner_text().split(" ms")[0].split()[-1]
    page.get_by_role("textbox", name="One env step").fill(tie)
    expect(page.get_by_role("status")).to_have_text("The two classes tie.")


def test_amdahls_law_is_lesson_04s(calculator):
    speed_up, page = calculator("speed_up")
    for percent, factor, minutes in [(0, 4, 10), (100, 3, 1), (37.5, 1.5, 600), (90, 0.5, 2.5)]:
        fill(page, [percent, factor, minutes])
        gain = speed_up(percent / 100, factor)
        assert seconds(page) == pytest.approx([60 * minutes, 60 * minutes / gain])
        expect(page.get_by_role("status")).to_contain_text(f"gets {gain:.3g} times")


def test_a_slider_and_its_box_follow_each_other(calculator):
    _, page = calculator("speed_up", phone=True)
    slider, box = page.get_by_role("slider").first, page.get_by_role("textbox").first
    slider.tap(position={"x": slider.bounding_box()["width"] - 2, "y": 18})
    expect(box).to_have_value("100")
    expect(page.get_by_role("status")).to_contain_text("gets 4 times")
    box.fill("50")
    slider.press("ArrowRight")
    expect(box).to_have_value("55")


def test_numbers_are_read_as_people_type_them_or_refused_by_name(calculator):
    _, page = calculator("collection_seconds")
    steps = page.get_by_role("textbox", name="Env steps")
    for typed in ("2000000", "2,000,000", "2_000_000", "2 000 000", " 2e6 "):
        steps.fill(typed)
        assert seconds(page)[0] == 2000
    for typed in ("", "0", "-5", "2.5", "2,5", "0,500", "many", "1e99", "<b>1</b>"):
        steps.fill(typed)
        expect(page.get_by_role("status")).to_contain_text("Env steps must be a whole number")
        assert not seconds(page)


def test_an_unknown_starting_number_is_refused():
    with pytest.raises(ValueError, match="no field 'share'"):
        calculators.amdahl_calculator(from_lesson("speed_up"), share=0.5)


@pytest.mark.parametrize("name", CALCULATORS)
def test_the_lessons_page_has_its_calculator(name, visit):
    lesson = lesson_numbered(CALCULATORS[name][0])
    page = visit((HTML / "notebooks" / f"{lesson.stem}.html").as_uri())
    expect(page.locator("live-calculator .details > :first-child")).to_be_visible()
