"""The ONNX recipe and its C++ caller, against SB3's own actions."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Dict
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from tests.recipes.own_env import Battery, GoalBattery, own
from tests.scripts import RECIPES, attempt, contents, run

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
pytestmark = pytest.mark.slow
ENVS = dict(
    PPO="Battery(1, 0.1, 30.0)",
    A2C="GoalBattery(1, 0.1)",
    SAC="GoalBattery(1, 0.1, 0.5)",
    TD3="Battery(1, 0.1, 0.5)",
    DQN="Battery(1, 0.1)",
)


def save_agent(folder, algo):
    """Save an agent whose actions depend strongly on its inputs, and return its `predict`.

    SAC has HER, and TD3 has no VecNormalize.
    """
    venv = make_vec_env(lambda: eval(ENVS[algo], dict(Battery=Battery, GoalBattery=GoalBattery)))
    is_dict = isinstance(venv.observation_space, Dict)
    venv = VecNormalize(venv, norm_obs=algo != "TD3", clip_obs=2.0, epsilon=1e-3)
    options = {} if algo in ("PPO", "A2C") else dict(buffer_size=1)
    options |= dict(replay_buffer_class=sb3.HerReplayBuffer) if algo == "SAC" else {}
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    model = getattr(sb3, algo)(policy, venv, policy_kwargs=dict(net_arch=[16]), **options)
    if venv.norm_obs:
        for rms in venv.obs_rms.values() if is_dict else [venv.obs_rms]:
            rms.mean += 0.3
            rms.var *= 0.2
        model.statistics = dict(
            obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, clip_obs=2, epsilon=1e-3
        )
    torch.manual_seed(0)
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.7)
    model.save(folder / "agent/model.zip")

    def predict(inputs):
        obs = venv.normalize_obs(inputs if is_dict else inputs["obs"])
        return model.predict(obs, deterministic=True)[0]

    return predict


def script(algo):
    settings = dict(make_env=f"lambda: {ENVS[algo]}", NORMALIZED=algo != "TD3")
    return own("export_onnx", ALGO=f"sb3.{algo}", **settings)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """For an algorithm: the folder with `policy.onnx`, 200 observations, and SB3's actions."""

    @cache
    def export(algo):
        (folder := tmp_path_factory.mktemp("private_project")).joinpath("agent").mkdir()
        predict = save_agent(folder, algo)
        run(script(algo), folder)
        rng = np.random.default_rng(0)
        inputs = {
            each.name: rng.normal(size=(200, *each.shape[1:])).astype(np.float32)
            for each in onnxruntime.InferenceSession(folder / "policy.onnx").get_inputs()
        }
        return folder, inputs, predict(inputs)

    return export


@pytest.mark.parametrize("algo", ENVS)
def test_the_file_gives_sb3s_actions_and_holds_no_path(algo, exported):
    folder, inputs, expected = exported(algo)
    graph = contents(folder)["policy.onnx"]
    assert len(np.unique(expected)) > 1
    for size in (200, 1):
        rows = {key: values[:size] for key, values in inputs.items()}
        (actions,) = onnxruntime.InferenceSession(graph).run(["action"], rows)
        assert actions.dtype == (np.int64 if algo in ("A2C", "DQN") else np.float32)
        assert actions.shape == expected[:size].shape
        np.testing.assert_allclose(actions, expected[:size], atol=1e-4)
    for private in ("private_project", ".py", "site-packages", sys.prefix):
        assert private.encode() not in graph


def test_the_parity_test_stops_a_graph_that_does_not_clip(tmp_path):
    (tmp_path / "agent").mkdir()
    save_agent(tmp_path, "PPO")
    text = re.sub(r"scaled\.clamp\(.*", "scaled", script("PPO"))
    assert "Not equal to tolerance" in attempt(text, tmp_path).err
    assert not (tmp_path / "policy.onnx").exists()


def test_an_earlier_export_is_not_replaced(tmp_path):
    (tmp_path / "policy.onnx").write_bytes(b"in production")
    assert "policy.onnx exists" in attempt(script("PPO"), tmp_path).err
    assert contents(tmp_path) == {"policy.onnx": b"in production"}


def test_a_stacked_or_masked_model_is_refused(tmp_path):
    venv = VecFrameStack(make_vec_env(lambda: Battery(1, 0.1, 30.0)), 2)
    sb3.PPO("MlpPolicy", venv).save(tmp_path / "stacked")
    text = script("PPO").replace("agent/model.zip", "stacked.zip")
    assert "Observation spaces do not match" in attempt(text, tmp_path).err
    masked = "import sb3_contrib\n" + own("export_onnx", ALGO="sb3_contrib.MaskablePPO")
    assert "no input for a mask" in attempt(masked, tmp_path).err


@pytest.mark.skipif("ORT" not in os.environ, reason="Set ORT to ONNX Runtime's C++ folder")
def test_the_cpp_caller_builds_as_its_page_says_and_prints_sb3s_actions(exported, tmp_path):
    shutil.copy(RECIPES / "run_policy.cpp", tmp_path)
    page = (RECIPES / "export_onnx.md").read_text("utf-8")
    build = re.search(r"```bash\n(g\+\+.*?)\./run_policy", page, re.S)[1]
    subprocess.run(["bash", "-ec", build], cwd=tmp_path, check=True)
    for algo in ("PPO", "A2C", "SAC"):
        folder, inputs, expected = exported(algo)
        for row in range(5):
            command = [tmp_path / "run_policy"]
            command += [str(value) for values in inputs.values() for value in values[row]]
            printed = subprocess.check_output(command, cwd=folder)
            assert float(printed) == pytest.approx(expected[row].item(), abs=1e-4)
        for wrong in (command[:-1], [*command, "1"]):
            assert b"Too " in subprocess.run(wrong, cwd=folder, capture_output=True).stderr
