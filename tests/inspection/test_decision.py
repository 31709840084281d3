"""The table of which statistics go with a model, on files and on live models."""

import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from helpers import Normalizer, load_agent
from helpers.cli import main
from helpers.inspection.agent_files import open_agent
from helpers.inspection.decision import Row, decide
from helpers.runtime.statistics import Statistics
from tests.agents import bare, small

SAMPLES = Path(__file__).parents[1] / "samples"
ZOO_RUN = "Env-v0/config.yml=config Env-v0.zip=A"


# The first file is the model, and the second the statistics that it must get.
@pytest.mark.parametrize(
    "row, layout",
    [
        (Row.INSIDE, "m.zip=INSIDE m.zip=INSIDE vecnormalize.pkl=b"),
        (Row.PROVED, "m.zip=STALE v.pkl=a"),
        (Row.PROVED, "ppo.zip=A vecnorm.pkl=a ._ppo.zip=junk ._vecnorm.pkl=junk s.json=config"),
        (Row.PROVED, "model.zip=A v.pkl=a agent.json=config"),
        (Row.PROVED, "PPO.ZIP=A VEC_NORMALIZE.PKL=a"),
        (Row.PROVED, "ppo_lr0.001=A env_lr0.001=a"),
        (Row.PROVED, "model.zip=A z.pkl=a vecnormalize.pkl=b model_vecnormalize.pkl=early"),
        (Row.PROVED, "models/x_a.zip=A envs/b.pkl=a models/x_b.zip=B envs/a.pkl=b"),
        (Row.PROVED, "best/best_model.zip=EARLY vec_normalize.pkl=early final.zip=A"),
        (Row.PROVED, f"best_model.zip=EARLY Env-v0/vecnormalize.pkl=early {ZOO_RUN}"),
        (Row.LIKELY, "model.zip=A sensors.json=fitted"),
        (Row.LIKELY, "models/m.zip=A stats/n.json=a-json"),
    ],
)
def test_accepted(row, layout, lay_out):
    model, stats, *_ = lay_out(layout)
    decision = decide(open_agent(model))
    assert (decision.row, decision.accept().path) == (row, Path(stats))
    assert main(["check", model]) == 0
    assert np.array_equal(load_agent(model, bare())[1].obs_rms.var, Normalizer.load(stats).var)


@pytest.mark.parametrize(
    "row, layout, message",
    [
        (Row.AGAINST, "m.zip=STALE", "stale.*64 steps.*32.*stats='m.zip'"),
        (Row.AGAINST, "m.zip=A v.pkl=b", "another run.*stats='v.pkl'"),
        (Row.AGAINST, "m.zip=A v.pkl=b v.json=b-json", "another run"),
        (Row.AGAINST, "m.zip=A v.pkl=early", "step 64.*32 steps"),
        (Row.AGAINST, "m.zip=A v.pkl=new", "Every mean is 0"),
        (Row.AGAINST, "m.zip=A v.json=far", "standard deviations"),
        (Row.AGAINST, "m.zip=A v.json=wide", r"shape \(6,\)"),
        (Row.AGAINST, "m.zip=A v.pkl=nan", "NaN"),
        (Row.AGAINST, "m.zip=A vec_normalize.pkl=junk", "Cannot read statistics from vec_n"),
        (Row.AGAINST, f"best_model.zip=EARLY Env-v0/vecnormalize.pkl=a {ZOO_RUN}", "step 32"),
        (Row.UNKNOWN, "m.zip=A", "missing.*stats=False"),
        (Row.UNKNOWN, "m.zip=A a.json=a-json b.json=b-json", "stats='a.json' or stats='b.json'"),
        (Row.UNKNOWN, "x_a.zip=A x_a_vecnormalize.json=a-json x_b.zip=B", "none is proved"),
        (Row.UNKNOWN, "best_model.zip=EARLY v.pkl=a final.zip=A", "against v.pkl"),
        (Row.UNKNOWN, "a/m.zip=A b/m.zip=B b/normalizer.json=b-json", "missing"),
        (Row.UNKNOWN, "old/m.zip=A final.zip=B vecnormalize.json=b-json", "missing"),
        (Row.UNKNOWN, "run/m.zip=A normalizer.json=fitted", "missing"),
    ],
)
def test_refused(row, layout, message, lay_out):
    model = lay_out(layout)[0]
    decision = decide(open_agent(model))
    assert decision.row is row
    with pytest.raises(ValueError, match=message):
        load_agent(model, bare())
    assert main(["check", model]) == 1


@pytest.mark.parametrize("model", ["A", "EARLY", "INSIDE", "STALE", "RAW", "CUT"])
def test_check_fails_exactly_when_loading_refuses(model, lay_out, contents):
    for stats in filter(str.islower, contents):
        lay_out(f"{stats}/run/m.zip={model} {stats}/run/vecnormalize.pkl={stats}")
        try:
            refused = not load_agent(f"{stats}/run/m.zip", bare())
        except ValueError:
            refused = True
        assert main(["check", f"{stats}/run/m.zip"]) == refused, stats


def test_statistics_inside_that_lack_a_setting_give_way_to_a_file_that_has_proof(lay_out):
    model = small(SAC, venv := VecNormalize(bare(), clip_obs=0.1), 16)
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms)
    model.save("m.zip")
    assert main(["check", "m.zip"]) == 1
    venv.save("v.pkl")
    assert load_agent("m.zip", bare())[1].clip_obs == 0.1 and main(["check", "m.zip"]) == 0


def test_a_raw_model_ignores_the_statistics_of_its_neighbour(lay_out):
    lay_out("raw.zip=RAW v.pkl=a")
    assert decide(open_agent("raw")).row is Row.RAW


@pytest.mark.parametrize(
    "model, stats, warns",
    [
        ("A", "a", False),
        ("A", "b", True),
        ("A", False, True),
        ("RAW", False, False),
        ("INSIDE", False, True),
        ("INSIDE", "early", True),
        ("STALE", "STALE", True),
        ("RAW", "a", True),
    ],
)
def test_stats_is_obeyed_with_a_warning_if_the_evidence_is_against_it(model, stats, warns, lay_out):
    lay_out(f"m.zip={model} far/away/s={stats or 'junk'}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        chosen = decide(open_agent("m.zip"), stats and "far/away/s").accept()
    assert (chosen is not None, bool(caught)) == (bool(stats), warns)


@pytest.mark.parametrize("algorithm, row", [(PPO, Row.LIKELY), (SAC, Row.PROVED)])
@pytest.mark.parametrize("frozen", [False, True])
def test_each_checkpoint_takes_its_own_file_after_a_reset_counter(algorithm, row, frozen, lay_out):
    model = small(algorithm, venv := VecNormalize(bare()), 32)
    model.save("model.zip"), venv.save("vecnormalize.pkl")
    venv.training = not frozen
    model.learn(32, CheckpointCallback(8, "steps", save_vecnormalize=True))
    for steps in (16, 32):
        decision = decide(open_agent(f"steps/rl_model_{steps}_steps.zip"))
        assert decision.row is row
        if not frozen:
            assert decision.statistics.path.name == f"rl_model_vecnormalize_{steps}_steps.pkl"


def test_the_first_runs_file_is_refused_after_an_equal_second_run(lay_out):
    model = small(PPO, venv := VecNormalize(bare()), 32)
    Normalizer.from_vec_env(venv).save("v.json")
    model.learn(32).save("m.zip")
    assert decide(open_agent("m.zip")).code == "stats-other-step"


def test_an_off_policy_checkpoint_never_takes_another_runs_file(lay_out):
    small(SAC, VecNormalize(bare()), 16, callback=CheckpointCallback(8, "."))
    for seed in range(10, 60, 10):
        small(SAC, VecNormalize(bare()), 16, seed).get_env().save("vecnormalize.pkl")
        assert decide(open_agent(".")).row is Row.AGAINST


@pytest.mark.parametrize("dtype, raw_row", [(np.float32, Row.UNKNOWN), (np.float64, Row.RAW)])
def test_an_off_policy_model_needs_none_only_where_it_shows_that(dtype, raw_row):
    def make():
        return bare(spaces.Box(-np.inf, np.inf, (3,), dtype), spaces.Discrete(2))

    assert decide(small(DQN, make(), 8)).row is raw_row
    assert decide(small(DQN, VecNormalize(make()), 8)).row is Row.UNKNOWN


def test_a_live_model_follows_the_same_table(lay_out):
    lay_out("m.zip=A inside.zip=INSIDE stale.zip=STALE a.pkl=a b.pkl=b")
    own, other = (Statistics.of(VecNormalize.load(name, bare())) for name in ("a.pkl", "b.pkl"))
    model = PPO.load("m.zip")
    assert decide(model, on_env=own).row is Row.PROVED
    assert decide(model, on_env=other).row is Row.AGAINST
    assert decide(model, on_env=other, trained_there=True).accept() is other
    assert decide(model).row is Row.UNKNOWN
    assert decide(PPO.load("inside.zip"), on_env=other).accept().distance(own) == 0
    assert decide(PPO.load("stale.zip")).code == "stats-stale"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: VecFrameStack(VecNormalize(bare()), 3),
        lambda: VecNormalize(VecFrameStack(bare(), 3)),
        lambda: VecNormalize(bare(), norm_obs=False),
        lambda: VecNormalize(bare(spaces.Dict(a=spaces.Box(0, 9, (2,)), b=spaces.Box(0, 9, (1,))))),
    ],
)
def test_other_set_ups_are_proved(wrap, lay_out):
    model = small(PPO, wrap(), 16, n_epochs=1)
    model.save("m.zip"), model.get_vec_normalize_env().save("v.pkl")
    assert decide(open_agent(".")).row is Row.PROVED


class Squashed(VecNormalize):
    def _normalize_obs(self, obs, rms):
        return np.tanh(super()._normalize_obs(obs, rms))


def test_a_subclass_never_becomes_the_standard_formula(lay_out):
    Path("a").mkdir(), Path("b").mkdir()
    model = small(SAC, venv := Squashed(bare()), 16)
    model.save("a/m.zip"), venv.save("a/env.pkl")
    with pytest.raises(ValueError, match="Squashed"):
        Normalizer.of(decide(open_agent("a")).accept())
    model.statistics = dict(obs_rms=venv.obs_rms, ret_rms=venv.ret_rms)
    model.save("b/m.zip")
    with pytest.raises(ValueError, match="formula of its own"):
        decide(open_agent("b")).accept()
    with pytest.raises(ValueError, match="formula of its own"):
        Normalizer.load("b/m.zip")
    venv.save("b/env.pkl")
    assert decide(open_agent("b")).accept().subclass.endswith("Squashed")


@pytest.mark.parametrize("name", ["agent_v1", "agent_v2", "package_v1", "package_v2"])
def test_an_older_folder_is_vouched_for_by_its_manifest(name, lay_out, contents):
    folder = Path(shutil.copytree(SAMPLES / name, name))
    stats = next(folder.glob("vec*.pkl"))
    assert decide(open_agent(folder)).accept().path == stats
    stats.write_bytes(contents["a"])
    with pytest.raises(ValueError, match="swapped"):
        decide(open_agent(folder))
    assert decide(open_agent(folder), False).row is Row.GIVEN


def test_an_older_save_that_was_killed_is_read_from_its_ready_folder(lay_out):
    shutil.copytree(SAMPLES / "agent_v1", "agent/.agent-ready")
    assert decide(open_agent("agent")).row is Row.PROVED


def test_models_as_people_unpack_them_and_paths_as_they_type_them(lay_out, monkeypatch):
    lay_out("m.zip=A stats/v.pkl=a unzipped/.DS_Store=junk")
    zipfile.ZipFile("m.zip").extractall("unzipped")
    shutil.make_archive("top", "zip", ".", "unzipped")
    with zipfile.ZipFile(shutil.copy("m.zip", "mac.zip"), "a") as archive:
        archive.writestr("__MACOSX/._policy.pth", b"junk")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    for path in ("unzipped", "top.zip", "mac.zip", "~/m"):
        assert decide(open_agent(path)).row is Row.PROVED
    shutil.make_archive("../download", "zip", ".", "m.zip")
    with pytest.raises(ValueError, match="Unpack it"):
        open_agent("../download.zip")
