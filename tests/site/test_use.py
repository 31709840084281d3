"""What a reader does with the site."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tools.answers import answers
from tools.paths import HTML, lessons
from tools.tidy import read

pytestmark = pytest.mark.built


@pytest.mark.parametrize("phone", [False, True])
def test_the_first_screen_has_the_failure_and_its_fix(phone, site, visit):
    page = visit(site, phone)
    expect(page.locator("live-cartpole")).to_be_in_viewport(ratio=0.95)
    expect(page.locator("article p", has_text="leaves out").first).to_be_in_viewport()


def test_the_phone_menu_opens_and_leads_somewhere(site, visit):
    page = visit(site + "book/start.html", phone=True)
    page.locator(".primary-toggle:visible").tap()
    page.get_by_role("link", name="Cheat sheet", exact=True).tap()
    expect(page).to_have_url(re.compile("cheat_sheet"))


def test_each_question_is_two_clicks_away_and_opens_on_its_own_answer(site, visit):
    page = visit(site + "book/start.html")
    page.locator("article").get_by_role("link", name="Find your question").click()
    page.wait_for_url("**/questions.html")
    links = page.locator("article li a[href*='notebooks/']")
    listed = links.evaluate_all("all => all.map(each => [each.href, each.innerText])")
    assert len(listed) == sum(len(answers(read(lesson))) for lesson in lessons()[1:])
    for address, question in listed:
        page.goto(address)
        expect(page.locator(":target > h3")).to_contain_text(question)
        expect(page.locator(":target > p").first).to_be_in_viewport()


def test_the_sidebar_shows_the_path_first_and_folds_the_rest(site, visit):
    links = visit(site + "book/start.html").locator(".bd-docs-nav a:visible").all_inner_texts()
    assert [text[:2] for text in links[1:7]] == ["00", "03", "05", "06", "07", "09"]
    assert len(links) <= 15


def test_a_result_stays_folded_until_the_reader_asks(site, visit):
    page = visit(site + "notebooks/06_save_and_load.html")
    result = page.locator("details.result").first
    expect(result.locator(".cell_output").first).to_be_hidden()
    result.locator("> summary").click()
    expect(result.locator(".cell_output").first).to_be_visible()


def test_maths_works_from_disk(visit):
    page = visit((HTML / "notebooks/04_find_the_bottleneck.html").as_uri())
    unfold_results(page)
    expect(page.locator(".formula math mfrac").first).to_be_visible()


def unfold_results(page):
    for summary in page.locator("details.result > summary").all():
        summary.click()


def drag_through_every_stop(page, slider, picture):
    """Hold the mouse button down from the right end, where the thumb is, to the left end."""
    slider.hover()
    box, last = slider.bounding_box(), int(slider.get_attribute("max"))
    y, thumb, values, captions = box["y"] + box["height"] / 2, 8, [], set()
    page.mouse.move(box["x"] + box["width"] - thumb, y)
    page.mouse.down()
    for stop in range(last, -1, -1):
        page.mouse.move(box["x"] + thumb + (box["width"] - 2 * thumb) * stop / last, y, steps=2)
        values.append(int(slider.input_value()))
        captions.add(picture.get_attribute("alt"))
    page.mouse.up()
    assert values == list(range(last, -1, -1)) and len(captions) == last + 1


@pytest.mark.parametrize("lesson", lessons()[1:], ids=lambda path: path.stem)
def test_every_control_changes_its_figure_and_solutions_are_folded(lesson, visit):
    page = visit((HTML / "notebooks" / f"{lesson.stem}.html").as_uri())
    unfold_results(page)
    explorers = page.locator(".explorer").all()
    code = [cell.source for cell in read(lesson).cells if cell.cell_type == "code"]
    assert len(explorers) == sum(len(re.findall(r"^explore\(", each, re.M)) for each in code)
    for explorer in explorers:
        picture = explorer.locator("img:visible")
        for control in explorer.locator("input, select").all():
            seen = set()
            for key in ("Home", "ArrowDown", "ArrowUp", "End"):
                control.press(key)
                seen.add(picture.get_attribute("src"))
            assert len(seen) > 1
        for slider in explorer.locator("input[type=range]").all():
            drag_through_every_stop(page, slider, picture)
    assert len(solutions := page.locator(".tag_solution").all()) >= 2
    for solution in solutions:
        expect(solution.locator(".cell_input")).to_be_hidden()
        solution.locator("summary").click()
        expect(solution.locator(".cell_input")).to_be_visible()


def test_a_slider_answers_to_touch(site, visit):
    page = visit(site + "notebooks/01_vec_env_basics.html", phone=True)
    unfold_results(page)
    explorer = page.locator(".explorer:has(input)").first
    slider, picture = explorer.locator("input").first, explorer.locator("img:visible")
    before = picture.get_attribute("src")
    slider.tap(position={"x": 3, "y": 15})
    assert slider.input_value() == "0" and picture.get_attribute("src") != before


def test_on_a_phone_the_contents_close_after_a_tap(site, visit):
    page = visit(site + "notebooks/06_save_and_load.html", phone=True)
    page.locator(".secondary-toggle:visible").tap()
    page.locator("dialog[open]").get_by_role("link", name="Key points").tap()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#key-points h2")).to_be_in_viewport()


def test_on_a_phone_flags_stay_whole_and_a_box_that_scrolls_shows_it(site, visit):
    page = visit(site + "book/command.html", phone=True)
    flags = page.locator("article code .pre", has_text=re.compile("^--"))
    assert set(flags.evaluate_all("all => all.map(each => each.getClientRects().length)")) == {1}
    page.goto(site + "book/recipes/train.html")
    code = page.locator("article pre").first
    assert code.evaluate("each => each.scrollWidth > each.clientWidth")

    def right_edge():
        picture = Image.open(io.BytesIO(code.screenshot())).convert("L")
        return picture.getpixel((picture.width - 4, 8))

    with_more_to_see = right_edge()
    code.evaluate("each => each.scrollLeft = each.scrollWidth")
    assert right_edge() > with_more_to_see + 30


@pytest.mark.parametrize("part", ["vectorize", "normalize", "deploy"])
def test_a_quiz_explains_the_chosen_answer_alone(part, visit):
    page = visit((HTML / f"book/quiz_{part}.html").as_uri(), phone=True)
    assert len(questions := page.locator(".quiz").all()) >= 4
    for question in questions:
        assert question.locator(".why:visible").count() == 0
        verdicts = []
        for label in question.locator("label").all():
            label.tap()
            verdicts.append(question.locator(".why:visible b").inner_text())
        assert sorted(verdicts) == ["No.", "No.", "Right."]


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_cheat_sheet_prints_on_one_page(paper, site, visit):
    pdf = visit(site + "book/cheat_sheet.html").pdf(format=paper)
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1


@pytest.mark.parametrize("dark", [False, True])
def test_the_cheat_sheet_prints_dark_on_light(dark, site, visit):
    page = visit(site + "book/cheat_sheet.html", dark=dark)
    page.emulate_media(media="print")
    greys = np.array(Image.open(io.BytesIO(page.screenshot())).convert("L"))
    assert np.median(greys) > 240
    colours = page.locator("article :is(p, h2, td, a, code, pre span)").evaluate_all(
        "all => all.map(each => getComputedStyle(each).color)"
    )
    assert max(int(part) for each in colours for part in re.findall(r"\d+", each)) < 100
