"""The page "Check my files", with real files, against the `vecnorm` command."""

import json
import re
import shutil
from contextlib import chdir

import numpy as np
import pytest
import stable_baselines3
from axe_playwright_python.sync_playwright import Axe
from gymnasium import spaces
from playwright.sync_api import expect
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer, cli
from helpers.runtime.files import MAX_BYTES
from helpers.teaching.envs.cartpole import millimetre_cartpole
from tests.agents import bare, small
from tools.paths import HTML, ROOT
from tools.site.check import build, pyodide
from tools.site.check.build import PYTHON_FILES

pytestmark = pytest.mark.built
PAGE = "book/check.html"
MODEL, STATS, DQN = (PYTHON_FILES / name for name in ("model.zip", "vecnormalize.pkl", "dqn.zip"))
READ_CARDS = """async (cards) => {
  for (const card of cards.filter((each) => !each.open)) {
    const filled = new Promise((done) => card.addEventListener("toggle", done));
    card.open = true;
    await filled;
  }
  return cards.map((card) => ({
    state: card.dataset.state,
    verdict: card.querySelector("summary b").textContent,
    reason: card.querySelector(".check-reason").textContent,
  }));
}"""


@pytest.fixture(scope="module")
def page(browser, site):
    """One page for all these tests, which shows that it stays usable. `requests` holds its own."""
    if not MODEL.exists():
        pytest.skip("The site was built without Pyodide")
    errors = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.set_default_timeout(180_000)
        page.on("pageerror", errors.append)
        page.goto(site + PAGE, wait_until="networkidle")
        page.requests = []
        context.on("request", lambda request: page.requests.append(request))
        yield page
    assert not errors


def checked(page, action, adding=False):
    """Do what gives the page its files, and return each card's verdict."""
    if not adding and (again := page.get_by_role("button", name="Start again")).is_visible():
        again.click()
    status = page.locator("#checker [role=status]")
    status.evaluate("each => each.replaceChildren()")
    action()
    status.get_by_text(re.compile("^Checked|^Python stopped")).wait_for()
    expect(status).to_contain_text("Checked")
    return page.locator(".check-card").evaluate_all(READ_CARDS)


def choose(page, *paths, adding=False):
    label = "Choose a folder" if paths[0].is_dir() else "Choose files"
    return checked(page, lambda: page.get_by_label(label).set_input_files(paths), adding)


def drop(page, *paths):
    """A drop from the desktop, made by the browser itself."""
    area = page.locator(".check-drop")
    area.scroll_into_view_if_needed()
    box, session = area.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    where = {"x": box["x"] + 20, "y": box["y"] + box["height"] / 2, "data": data}

    def drag():
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, **where})

    return checked(page, drag)


@pytest.fixture
def command(capsys):
    """The verdict of `vecnorm check`, for each model."""

    def run(folder, *names):
        with chdir(folder):
            cli.main(["check", *names, "--json"])
        result = json.loads(capsys.readouterr().out)
        rows = result if isinstance(result, list) else [result]
        return [{name: row[name] for name in ("state", "verdict", "reason")} for row in rows]

    return run


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value.path()


def test_python_loads_at_the_first_drop_and_no_request_follows_it(page, site, command):
    assert not page.workers
    findings = drop(page, MODEL, STATS)
    assert findings == command(PYTHON_FILES, MODEL.name, STATS.name)
    own = {path.relative_to(HTML).as_posix() for path in PYTHON_FILES.parent.rglob("*")}
    asked = [(each.method, each.url.removeprefix(site)) for each in page.requests]
    assert ("GET", "check/python/pyodide.asm.wasm") in asked  # so the worker's are seen too
    assert all(method == "GET" and path in own for method, path in asked)
    page.requests.clear()
    assert drop(page, MODEL, STATS) == findings
    page.wait_for_timeout(500)
    assert not page.requests


def test_the_sample_pair_has_a_fault_with_an_entry_a_fix_and_its_features(page):
    (card,) = checked(page, page.get_by_role("button", name="mismatched pair").click)
    assert (card["state"], card["verdict"]) == ("refused", "They do not belong together.")
    link = page.get_by_role("link", name="Read about stats-other-step")
    expect(link).to_have_attribute("href", "../book/troubleshooting.html#stats-other-step")
    page.get_by_role("button", name="Copy", exact=True).first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "VecNormalize.load" in page.evaluate("navigator.clipboard.readText()")
    wanted = Normalizer.load(STATS)
    first_row = page.locator(".check-features tbody tr").first
    expect(first_row.locator("td").first).to_have_text(f"{wanted.mean[0]:,.0f}")
    np.testing.assert_array_equal(Normalizer.load(downloaded(page, "as JSON")).var, wanted.var)


@pytest.mark.parametrize("space", [None, spaces.Dict(a=spaces.Box(0, 9, (2,)))])
def test_a_second_choice_adds_and_a_right_pair_becomes_one_file(space, page, tmp_path):
    model = small(stable_baselines3.PPO, venv := VecNormalize(bare(space), clip_obs=3))
    model.save(tmp_path / "m.zip"), venv.save(tmp_path / "v.pkl")
    assert choose(page, tmp_path / "v.pkl")[0]["state"] == "open"
    assert [each["state"] for each in choose(page, tmp_path / "m.zip", adding=True)] == ["proved"]
    whole = shutil.copy(downloaded(page, "statistics inside"), tmp_path / "whole.zip")
    vars(fresh := VecNormalize(bare(space))).update(stable_baselines3.PPO.load(whole).statistics)
    raw = venv.get_original_obs()
    np.testing.assert_equal(fresh.normalize_obs(raw), venv.normalize_obs(raw))
    assert choose(page, whole)[0]["verdict"] == "The statistics are inside the model."


def test_the_report_fits_a_phone_and_has_no_serious_axe_finding(page):
    choose(page, MODEL, STATS, DQN)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.wait_for_function(  # the theme gives out its tab stops a moment after a resize
        "[...document.querySelectorAll('#checker pre')]"
        ".every(each => each.scrollWidth <= each.clientWidth || each.tabIndex === 0)"
    )
    found = Axe().run(page, "#checker", {"preload": False}).response["violations"]
    page.set_viewport_size({"width": 1280, "height": 800})
    assert not [each for each in found if each["impact"] in ("serious", "critical")]


def test_an_off_policy_zip_alone_gives_its_statistics_back(page, tmp_path):
    checked(page, page.get_by_role("button", name="DQN").click)
    expect(page.locator(".check-recovery")).to_contain_text("recovered exactly")
    venv = VecNormalize(make_vec_env(millimetre_cartpole, 4))
    small(stable_baselines3.DQN, venv).save(tmp_path / "model.zip")
    choose(page, tmp_path / "model.zip")
    shutil.copy(downloaded(page, "recovered statistics"), tmp_path / "recovered.pkl")
    lines = page.locator(".check-recovery pre").last.text_content()
    with chdir(tmp_path):
        exec(lines, names := {"make_env": millimetre_cartpole})
    recovered = names["env"].obs_rms
    assert "helpers" not in lines and names["env"].reset().shape == (1, 4)
    np.testing.assert_allclose(recovered.mean, venv.obs_rms.mean, rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(recovered.var, venv.obs_rms.var, rtol=1e-3)


def test_a_dropped_folder_and_several_files_are_paired_as_the_command_pairs_them(
    page, command, tmp_path
):
    shutil.copytree(ROOT / "tests/samples/old_sb3", tmp_path / "runs")
    shutil.copytree(ROOT / "tests/samples/agent_v1", tmp_path / "runs" / "saved agent")
    findings = drop(page, tmp_path / "runs")
    assert len(findings) == 5 and findings == command(tmp_path, "runs")
    (loose := tmp_path / "loose").mkdir()
    for path in (MODEL, DQN, STATS):
        shutil.copy(path, loose)
    assert choose(page, *loose.iterdir()) == command(loose, ".") + command(loose, STATS.name)


def test_the_zoos_files_get_the_commands_findings(page, command, zoo):
    models = sorted(zoo.rglob("*.zip"))
    findings = choose(page, zoo)
    assert len(findings) == len(models) and findings == command(zoo.parent, zoo.name)
    statistics = [path.with_suffix("") / "vecnormalize.pkl" for path in models]
    for model, stats in zip(models, statistics[-1:] + statistics, strict=False):  # another's
        (shown,), (wanted,) = choose(page, model, stats), command(zoo, str(model), str(stats))
        assert shown["state"] == wanted["state"] == "refused"


@pytest.mark.parametrize(
    "name, content",
    [
        ("model.zip", lambda: MODEL.read_bytes()[:5000]),
        ("model.zip", lambda: b""),
        ("vecnormalize.pkl", lambda: b"version https://git-lfs.github.com/spec/v1\n"),
        ("vecnormalize.pkl", lambda: STATS.read_bytes()[:-200]),
        ("notes.txt", lambda: b"<html>"),
        ("huge.pkl", None),
    ],
)
def test_a_bad_file_gets_the_commands_own_message(name, content, page, tmp_path, capsys):
    with (tmp_path / name).open("wb") as file:
        file.write(content()) if content else file.truncate(MAX_BYTES + 1)
    choose(page, tmp_path / name)
    shown = page.locator(".check-reason").first.text_content()
    with chdir(tmp_path):
        assert cli.main(page.locator(".check-card code").inner_text().split()[1:]) == 1
    assert shown and shown in " ".join("".join(capsys.readouterr()).split())


def test_names_and_keys_stay_text_and_a_pickle_is_not_run(page, tmp_path):
    markup = "<img src=x onerror=alert(1)> é"
    space = spaces.Dict({markup: spaces.Box(-1, 1, (2,))})
    VecNormalize(bare(space)).save(stats := tmp_path / f"{markup}.pkl")
    (tmp_path / "runs.pkl").write_bytes(b"\x80\x02cbuiltins\nexec\n(Vimport js; js.close()\ntR.")
    choose(page, stats, tmp_path / "runs.pkl")
    expect(page.locator(".check-card summary span").first).to_have_text(stats.name)
    expect(page.locator(".check-features tbody th").first).to_have_text(f"{markup}[0]")
    expect(page.locator(".check-reason").last).to_contain_text("statistics from runs.pkl")
    assert not page.locator("#checker img").count()
    assert choose(page, MODEL, STATS)  # the pickle would have closed the worker


def test_a_failed_download_is_reported(site, visit):
    if not MODEL.exists():
        pytest.skip("The site was built without Pyodide")
    page = visit(site + PAGE, strict=False)
    page.get_by_label("Choose files").wait_for()
    page.context.route("**/python/**", lambda route: route.fulfill(status=503))
    page.get_by_label("Choose files").set_input_files(STATS)
    expect(page.locator(".check-error")).to_contain_text("use the command below", timeout=60_000)


def test_from_disk_the_page_gives_the_command(visit):
    page = visit((HTML / PAGE).as_uri())
    expect(page.locator(".check-unavailable")).to_be_visible()
    expect(page.locator("#the-same-in-a-terminal")).to_contain_text("vecnorm check")


def test_without_npm_the_build_goes_on_and_says_so_except_in_ci(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pyodide, "CACHE", tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("BOOK_REQUIRE_BROWSER", raising=False)
    build.add_check_page(tmp_path / "book.whl", tmp_path / "site" / "python")
    assert "npm is not installed" in capsys.readouterr().out
    assert json.loads((tmp_path / "site/python/manifest.json").read_text()) is None
    monkeypatch.setenv("BOOK_REQUIRE_BROWSER", "1")
    with pytest.raises(SystemExit, match="npm is not installed"):
        build.add_check_page(tmp_path / "book.whl", tmp_path / "ci" / "python")


def test_a_download_with_another_hash_stops_the_build(tmp_path, monkeypatch):
    npm = tmp_path / "npm"
    npm.write_text(f"#!/bin/sh\necho other > pyodide-{pyodide.PYODIDE}.tgz\n")
    npm.chmod(0o755)
    monkeypatch.setattr(pyodide, "CACHE", tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="SHA-256"):
        pyodide.add_pyodide(tmp_path)
