"""What `vecnorm check` says, and that its advice works."""

import json
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer
from helpers.cli import main
from helpers.inspection.check import check_files, check_path
from tests.agents import bare, small
from tests.envs import RandomEnv


@pytest.mark.parametrize(
    "layout, state, first_line",
    [
        ("m.zip=INSIDE", "proved", "The statistics are inside the model."),
        ("m.zip=A v.pkl=a", "proved", "They belong together."),
        ("m.zip=INSIDE v.json=a-json", "proved", "They belong together."),
        ("m.zip=RAW", "proved", "The model needs no statistics."),
        ("m.zip=A v.json=a-json", "open", "Cannot tell whether they belong together."),
        ("v.pkl=a", "open", "Cannot tell without the model."),
        ("m.zip=A v.pkl=b", "refused", "They do not belong together."),
        ("m.zip=RAW v.pkl=a", "refused", "They do not belong together."),
        ("m.zip=STALE", "refused", "They do not belong together."),
        ("m.zip=A", "refused", "The statistics are missing."),
        ("v.pkl=nan", "refused", "The statistics are ruined."),
        ("m.zip=CUT v.pkl=a", "refused", "A file cannot be used."),
        ("v.pkl=a m.zip=A", "refused", "A file cannot be used."),
    ],
)
def test_the_first_line_is_the_verdict(layout, state, first_line, lay_out, capsys):
    paths = lay_out(layout)
    assert main(["check", *paths]) == (state == "refused")
    assert capsys.readouterr().out.splitlines()[0] == first_line
    main(["check", *paths, "--json"])
    assert f'"state": "{state}"' in capsys.readouterr().out


@pytest.mark.parametrize(
    "layout",
    ["m.zip=INSIDE", "m.zip=A v.pkl=a", "m.zip=A v.json=a-json", "m.zip=A b.pkl=b it's.pkl=a"],
)
def test_the_advice_loads_the_model_with_its_own_statistics(layout, lay_out, contents):
    paths = lay_out(layout)
    result = check_files(*paths) if len(paths) == 2 else check_path(paths[0])[0][0]
    exec(result.advice, names := {"make_env": RandomEnv})
    assert not names["env"].training and names["model"].num_timesteps == 64
    assert np.array_equal(names["env"].obs_rms.var, Normalizer.from_bytes(contents["a"]).var)


def test_a_masked_model_is_scored_with_masks(lay_out):
    class Masked(RandomEnv):
        def action_masks(self):
            return [True, False]

        def step(self, action):
            assert action == 0
            return super().step(action)

    def make_env():
        return Masked(None, spaces.Discrete(2))

    venv = VecNormalize(type(bare())([make_env] * 2))
    model = small(MaskablePPO, venv, 16, n_epochs=1)
    venv.save("v.pkl"), model.learn(16, reset_num_timesteps=False).save("m.zip")
    advice = check_files("m.zip", "v.pkl").advice
    exec(advice, names := {"make_env": make_env})
    assert names["evaluate_policy"].__module__.startswith("sb3_contrib")


def test_each_bad_file_gets_its_own_cause(lay_out):
    lay_out("m.zip=A cut.zip=CUT wide.json=wide swapped.pkl=mean-as-var")
    assert "evaluate_policy" not in check_files("m.zip", "wide.json").advice
    assert "mean seems to be stored as the variance" in check_files("m.zip", "swapped.pkl").reason
    assert "truncated" in check_files("cut.zip", "wide.json").reason
    with zipfile.ZipFile("sb2.zip", "w") as archive:
        for name in ("data", "parameters", "parameter_list"):
            archive.writestr(name, "{}")
    assert "Stable-Baselines 2" in check_path("sb2.zip")[0][0].reason
    data = bytearray(Path("m.zip").read_bytes())
    data[zipfile.ZipFile("m.zip").getinfo("policy.pth").header_offset + 500] ^= 1
    Path("m.zip").write_bytes(data)
    assert "policy.pth is damaged" in check_path("m.zip")[0][0].reason


def test_a_project_has_its_faults_first_each_said_once_and_skips_nothing_in_silence(
    lay_out, capsys
):
    lay_out("good/m.zip=A good/v.pkl=a .old/m.zip=A")
    lay_out(" ".join(f"a/b/c/d/e/f/{n}.zip=B" for n in range(9)))
    assert main(["check", "."]) == 1
    text = capsys.readouterr().out
    assert text.splitlines()[0] == "10 models: 9 refused by loading, 1 proved right."
    assert text.index("9 models in") < text.index("v.pkl")
    assert text.count("ERROR stats-missing") == 1 and "Left out: .old" in text
    main(["check", ".", "--json"])
    assert len(json.loads(capsys.readouterr().out)) == 10


def test_no_file_is_opened_more_often_in_a_larger_project(lay_out, monkeypatch):
    opened, plain_open = Counter(), Path.open
    for count in (2, 20):
        lay_out(" ".join(f"{count}/run/{n}.zip=A {count}/run/{n}.pkl=b" for n in range(count)))
    monkeypatch.setattr(
        Path, "open", lambda p, *a, **k: opened.update([p]) or plain_open(p, *a, **k)
    )
    most = []
    for folder in ("2", "20"):
        opened.clear()
        check_path(folder)
        most.append(max(opened.values()))
    assert most[0] == most[1]


def test_every_zoo_agent_finds_its_statistics(zoo):
    results = [each for folder in zoo.parent.glob("zoo*") for each in check_path(folder)[0]]
    assert len(results) >= 7
    for each in results:
        assert each.statistics == each.model.with_suffix("") / "vecnormalize.pkl"
        assert not each.problems, each
