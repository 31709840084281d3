"""The decks, shown as a teacher would show them."""

import pytest
from playwright.sync_api import expect

from tools.paths import lessons
from tools.site.directives import slide_link
from tools.workshop import SLIDES

pytestmark = pytest.mark.built
# In pixels of a slide that is 1280 wide.
SMALLEST_TEXT, SMALLEST_IN_A_LABORATORY = 19, 16
NARROWEST_FIGURE = 520  # a figure is 6 inches wide, so its 12-point labels then get over 14 pixels

MEASURE = """slide => {
  const size = each => parseFloat(getComputedStyle(each).fontSize) * each.currentCSSZoom;
  const hasText = each => [...each.childNodes].some(node => node.nodeType === 3 && node.data.trim());
  const shown = (root, selector) => [...root.querySelectorAll(selector)].filter(each => each.checkVisibility());
  const sizes = root => shown(root, ":not(math *)").filter(hasText).map(size);
  return {
    title: slide.querySelector("h1, h2").innerText,
    overflows: [slide, ...shown(slide, ".lesson-table")].some(
      each => each.scrollHeight > each.clientHeight + 1 || each.scrollWidth > each.clientWidth + 1),
    text: sizes(slide),
    laboratory: shown(slide, "[data-settings]").flatMap(each => sizes(each.shadowRoot)),
    figures: shown(slide, "img").map(
      each => Math.min(each.width, each.height * each.naturalWidth / each.naturalHeight)),
  };
}"""


def faults(page):
    slide = page.locator(".present .slide").evaluate(MEASURE)
    tests = {
        "overflows": slide["overflows"],
        "small text": min(slide["text"]) < SMALLEST_TEXT,
        "small laboratory": any(size < SMALLEST_IN_A_LABORATORY for size in slide["laboratory"]),
        "small figure": any(width < NARROWEST_FIGURE for width in slide["figures"]),
    }
    return [f"{slide['title']}: {fault}" for fault, found in tests.items() if found]


def open_at(visit, lesson, selector):
    """The lesson's deck, at the first slide that has `selector`."""
    page = visit(next(SLIDES.glob(f"{lesson}_*.html")).as_uri())
    page.locator("section", has=page.locator(selector)).first.evaluate(
        "each => Reveal.slide(Reveal.getIndices(each).h)"
    )
    return page


@pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
def test_every_slide_fits_and_can_be_read(lesson, visit):
    page = visit((SLIDES / f"{lesson.stem}.html").as_uri())
    count, found = page.locator("section").count(), []
    assert page.locator("img").count() and count > 8
    for number in range(count):
        expect(page.locator(".slide-number-a")).to_have_text(str(number + 1))
        found += faults(page)
        page.keyboard.press("ArrowRight")
    assert not found


@pytest.mark.parametrize("lesson, selector", [("03", "select"), ("09", "live-positioner")])
def test_tab_stays_on_the_slide(lesson, selector, visit):
    page = open_at(visit, lesson, selector)
    number, reached = page.locator(".slide-number-a").inner_text(), set()
    for key in ["Tab"] * 8 + ["Shift+Tab"] * 8:
        page.keyboard.press(key)
        reached.add(page.evaluate("document.activeElement.closest('section')?.className"))
    assert reached - {None} == {"present"}
    expect(page.locator(".slide-number-a")).to_have_text(number)


@pytest.mark.parametrize(
    "lesson, control, key", [("03", "select", "ArrowDown"), ("01", "input", "ArrowLeft")]
)
def test_keys_move_an_explorer_and_not_the_deck(lesson, control, key, visit):
    page = open_at(visit, lesson, control)
    picture = page.locator(".present img:visible")
    number, before = page.locator(".slide-number-a").inner_text(), picture.get_attribute("alt")
    page.locator(f".present {control}").first.press(key)
    expect(picture).not_to_have_attribute("alt", before)
    expect(page.locator(".slide-number-a")).to_have_text(number)


@pytest.mark.parametrize(
    "lesson, widget, button",
    [("06", "live-cartpole", "Run 10 episodes"), ("09", "live-positioner", "New job")],
)
def test_a_laboratory_still_fits_when_every_choice_has_a_result(lesson, widget, button, visit):
    page = open_at(visit, lesson, widget)
    page.get_by_role("button", name="Pause").click()
    choices = page.get_by_role("radio").all()
    for choice in choices:
        choice.check()
        page.get_by_role("button", name=button).click()
    expect(page.locator(".tally tbody tr")).to_have_count(len(choices))
    assert len(choices) > 4 and not faults(page)


def test_the_speakers_notes_open_on_the_slide_that_is_showing(site, visit):
    page = visit(f"{site}slides/{lessons()[1].stem}.html#/4")
    with page.expect_popup() as popup:
        page.keyboard.press("s")
    shown = popup.value.frame_locator("#current-slide iframe").locator(".present h2")
    expect(shown).to_have_text(page.locator(".present h2").inner_text(), timeout=30_000)
    expect(page.locator(".slide-number-a")).to_have_text("4")


def test_the_right_arrow_moves_on_from_a_button(visit):
    page = open_at(visit, "06", "live-cartpole")
    number = int(page.locator(".slide-number-a").inner_text())
    page.get_by_role("button", name="Pause").click()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".slide-number-a")).to_have_text(str(number + 1))


def test_a_plan_cannot_name_a_section_that_has_no_slide():
    with pytest.raises(ValueError, match="no slide under a heading 'Sources'"):
        slide_link("01: Seeding .. Sources")
