"""What a reader does with this build's live agents."""

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from tests.site.widgets import page_with
from tools.paths import EXECUTED, HTML
from tools.tidy import read

pytestmark = pytest.mark.built
START = (HTML / "book/start.html").as_uri()
LESSONS = {"cartpole": "06_save_and_load", "positioner": "09_inference_by_hand"}
# Whether anything in the widget changes within some frames.
MOVES = """async (host) => {
  const frames = async (count) => { while (count--) await new Promise(requestAnimationFrame); };
  await frames(5);
  const before = host.shadowRoot.innerHTML;
  for (let look = 0; look < 12; look++) {
    await frames(5);
    if (host.shadowRoot.innerHTML !== before) return true;
  }
  return false;
}"""


def output(name):
    cells = read(EXECUTED / f"{LESSONS[name]}.ipynb").cells
    shown = (each.get("data", {}) for cell in cells for each in cell.get("outputs", []))
    (html,) = (each["text/html"] for each in shown if f"<live-{name} " in each.get("text/html", ""))
    return html


@pytest.fixture
def lab(visit, tmp_path):
    """Open a lesson's laboratory on a page of its own, under reduced motion unless told otherwise."""

    def open_lab(name, motion="reduce", **options):
        page = visit("about:blank", **options)
        page.emulate_media(reduced_motion=motion)
        page.goto(page_with(output(name), tmp_path))
        return page

    return open_lab


def mean_in_tally(page, name):
    row = page.locator(".tally tr").filter(has=page.get_by_role("rowheader", name=name, exact=True))
    return float(row.locator(".number").first.inner_text())


@pytest.mark.parametrize("how", ["click", "tap", "key"])
def test_the_start_pages_agent_falls_without_its_statistics(how, visit):
    page = visit(START, phone=how == "tap")
    switch, status = page.locator("live-cartpole .main"), page.locator("live-cartpole .badge")
    press = {"click": switch.click, "tap": switch.tap, "key": lambda: switch.press("Space")}[how]
    expect(page.locator("live-cartpole")).to_be_in_viewport(ratio=1)
    press()
    expect(status).to_contain_text("Fell after")
    expect(switch).to_have_text("Give the statistics back")
    press()
    page.wait_for_function("document.querySelector('live-cartpole').run.steps > 100")


def test_the_start_page_has_lesson_06s_agent():
    pages = (output("cartpole"), (HTML / "book/start.html").read_text("utf-8"))
    lesson, start = (BeautifulSoup(each, "html.parser").find("live-cartpole") for each in pages)
    assert lesson["data-settings"] == start["data-settings"]


def test_under_reduced_motion_the_switch_shows_how_the_episode_ends(visit):
    page = visit(START)
    page.emulate_media(reduced_motion="reduce")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    page.get_by_role("button", name="Take the statistics away").click()
    expect(page.locator("live-cartpole .badge")).to_contain_text("Fell after")
    assert not page.locator("live-cartpole").evaluate(MOVES)


def test_the_tally_tells_right_statistics_from_missing_and_edited_ones(lab):
    page = lab("cartpole")
    run_ten = page.get_by_role("button", name="Run 10 episodes")
    run_ten.click()
    page.get_by_role("slider", name="Mean of angle").press("End")
    run_ten.click()
    page.get_by_role("radio", name="right").press("ArrowRight")
    run_ten.click()
    right = mean_in_tally(page, "right")
    assert right > 450
    assert max(mean_in_tally(page, "missing"), mean_in_tally(page, "right, edited")) < right / 2
    expect(page.get_by_role("slider", name="Mean of angle")).to_be_disabled()
    raw, seen = page.locator(".readings tbody tr").first.locator(".number").all_inner_texts()
    assert raw == seen


def test_dragging_a_scale_clips_the_reading_and_undo_restores_it(lab):
    page = lab("cartpole")
    page.locator("live-cartpole").evaluate("({ run }) => run.reset([2, 0, 0, 0])")
    seen = page.locator(".readings tbody tr").first.locator(".number").last
    slider = page.get_by_role("slider", name="Scale of position")
    slider.drag_to(slider, target_position={"x": 1, "y": 10})
    expect(seen).to_have_text("10.00")
    page.get_by_role("button", name="Undo").click()
    assert abs(float(seen.inner_text())) < 10


@pytest.mark.parametrize("direction", [-1, 1])
def test_a_push_or_a_tap_beside_the_cart_moves_it_that_way(direction, lab):
    page = lab("cartpole", phone=True)
    speed_after_a_step = "({ run }) => (run.step(), run.state[1])"
    pushes = [
        page.get_by_role("button", name="← Push" if direction < 0 else "Push →").tap,
        lambda: page.locator(".scene").tap(position={"x": 150 + 120 * direction, "y": 100}),
    ]
    for push in pushes:
        page.locator("live-cartpole").evaluate("({ run }) => run.reset([0, 0, 0, 0])")
        push()
        assert direction * page.locator("live-cartpole").evaluate(speed_after_a_step) > 0.25


def test_only_the_loops_that_reset_take_the_positioner_off_its_target(lab):
    page = lab("positioner")
    page.get_by_role("slider", name="Target A").press("End")
    for loop in ("termination off", "time limit off too", "home only once", "plain env"):
        page.get_by_role("radio", name=loop).check()
        error = mean_in_tally(page, loop)
        assert error == 160 if loop == "termination off" else error <= 6
    page.get_by_role("button", name="Knock").click()
    expect(page.locator(".badge")).to_contain_text("mm off target")
    page.get_by_role("radio", name="auto-reset").check()
    expect(page.locator(".terminal")).to_contain_text("A at 1")


@pytest.mark.parametrize("motion", ["reduce", "no-preference"])
def test_a_holding_agent_corrects_a_late_knock_and_never_jumps_home(motion, lab):
    page = lab("positioner", motion=motion)
    page.get_by_role("radio", name="time limit off too").check()
    host, run = page.locator("live-positioner"), "document.querySelector('live-positioner').run"
    page.wait_for_function(f"{run}.ticks === 60")
    assert not host.evaluate(MOVES)
    page.get_by_role("button", name="Knock").click()
    page.wait_for_function(f"{run}.ticks === 80")
    expect(page.locator(".badge")).to_contain_text("on target")
    heights = host.evaluate("({ run }) => run.history.map((tick) => tick.position[0])")
    assert 100 < min(heights[60:]) < heights[60] - 15


@pytest.mark.parametrize("name", LESSONS)
def test_it_moves_unless_paused_off_screen_or_under_reduced_motion(name, lab):
    assert not lab(name).locator(f"live-{name}").evaluate(MOVES)
    page = lab(name, motion="no-preference")
    host = page.locator(f"live-{name}")
    assert host.evaluate(MOVES)
    page.evaluate("scrollTo(0, 3000)")
    assert not host.evaluate(MOVES)
    page.get_by_role("button", name="Pause").click()
    assert not host.evaluate(MOVES)
    page.get_by_role("button", name="Play").click()
    assert host.evaluate(MOVES)


@pytest.mark.parametrize("name", LESSONS)
def test_it_is_light_and_is_a_picture_in_print_and_without_scripts(name, lab, browser):
    assert len(output(name).encode()) < 100_000
    page = lab(name)
    expect(page.locator("img")).to_be_hidden()
    page.emulate_media(media="print")
    expect(page.locator("img")).to_be_visible()
    expect(page.locator(".scene")).to_be_hidden()
    with browser.new_context(java_script_enabled=False) as context:
        plain = context.new_page()
        plain.goto(page.url)
        expect(plain.locator("img")).to_be_visible()


@pytest.mark.parametrize("name", LESSONS)
def test_it_runs_twice_in_a_frame_that_allows_only_inline_scripts(name, visit):
    """Stricter than Colab's frames: no origin, no storage, no request and no `eval`."""
    policy = (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
    )
    page = visit("about:blank")
    page.set_content('<iframe sandbox="allow-scripts" width="800" height="700"></iframe>')
    page.locator("iframe").evaluate(
        "(frame, html) => { frame.srcdoc = html; }",
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">{output(name) * 2}',
    )
    frame = page.frame_locator("iframe")
    expect(frame.locator(".scene")).to_have_count(2)
    assert frame.locator(f"live-{name}").first.evaluate(MOVES)
