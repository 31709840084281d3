import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer, Policy, export_policy, load_agent
from tests.agents import bare, small
from tests.training.setups import Halve

SAMPLES = Path(__file__).parents[2] / "samples"
SKEWED = spaces.Box(np.float32([-1, 10]), np.float32([3, 11]))
DICT = spaces.Dict(
    {"z": spaces.Box(5, 50, (2, 2)), "a": spaces.Box(-900, 0, (3,)), "n": spaces.Discrete(3)}
)
CASES = {
    "PPO box": (PPO, None, SKEWED, {}),
    "PPO gSDE": (PPO, None, SKEWED, {"use_sde": True}),
    "PPO squashed": (PPO, None, SKEWED, {"use_sde": True, "policy": {"squash_output": True}}),
    "PPO dict": (PPO, DICT, spaces.MultiDiscrete([3, 2, 4]), {}),
    "A2C binary": (A2C, None, spaces.MultiBinary(4), {"policy": {"activation_fn": torch.nn.ELU}}),
    "A2C float64": (A2C, spaces.Box(1e4, 1e4 + 0.01, (3,), np.float64), spaces.Discrete(3), {}),
    "TRPO": (TRPO, None, spaces.Discrete(4), {}),
    "SAC": (SAC, None, SKEWED, {}),
    "SAC gSDE": (SAC, DICT, SKEWED, {"use_sde": True}),
    "TD3": (TD3, None, SKEWED, {}),
    "DQN": (DQN, DICT, spaces.Discrete(5), {}),
    "QR-DQN": (QRDQN, None, spaces.Discrete(3), {"policy": {"n_quantiles": 4}}),
    "LSTM": (RecurrentPPO, None, SKEWED, {"policy": {"lstm_hidden_size": 6, "n_lstm_layers": 2}}),
}


def agent(algorithm=PPO, space=None, actions=None, options={}):  # noqa: B006
    keys = {"norm_obs_keys": ["z", "a"]} if space is DICT else {}
    venv = VecNormalize(bare(space, actions), clip_obs=1.5, **keys)
    model = small(algorithm, venv, **options)
    with torch.no_grad():  # a new policy's actions are all near 0, which hides mistakes
        for weight in model.policy.parameters():
            weight.add_(0.3 * torch.randn_like(weight))
    venv.training = False
    return model, venv


def in_onnx(path):
    session = onnxruntime.InferenceSession(str(path))
    for each in session.get_outputs():
        assert [length for length in each.shape if not isinstance(length, int)] == ["batch"]

    def predict(obs, state):
        feed = dict(obs) if isinstance(obs, dict) else {"obs": obs}
        for each in session.get_inputs()[len(feed) :]:
            index = ["hidden", "cell"].index(each.name)
            zeros = np.zeros((each.shape[0], len(obs), each.shape[2]), np.float32)
            feed[each.name] = state[index] if state else zeros
        action, *state = session.run(None, feed)
        return action, state

    return predict


def assert_plays_alike(model, venv, predict):
    obs, ours, theirs = venv.reset(), None, None
    for _ in range(40):
        wanted, theirs = model.predict(obs, theirs, deterministic=True)
        action, ours = predict(venv.get_original_obs(), ours)
        assert action.shape == wanted.shape
        np.testing.assert_allclose(action, wanted, atol=1e-5, rtol=0)
        obs = venv.step(wanted)[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PPO dict", "A2C binary", "A2C float64", "SAC gSDE", "LSTM"])
def test_onnx_acts_as_the_model_does(name, tmp_path):
    model, venv = agent(*CASES[name])
    assert_plays_alike(model, venv, in_onnx(export_policy(model, tmp_path / "p.onnx")))


@pytest.mark.parametrize("name", CASES)
def test_npz_acts_as_the_model_does(name, tmp_path):
    model, venv = agent(*CASES[name])
    policy = Policy.load(export_policy(model, tmp_path / "p.npz"))
    assert_plays_alike(model, venv, policy.predict)
    raw, obs = venv.get_original_obs(), venv.normalize_obs(venv.get_original_obs())
    one = {key: part[0] for key, part in raw.items()} if isinstance(raw, dict) else raw[0]
    np.testing.assert_allclose(policy(one), model.predict(obs, deterministic=True)[0][0], atol=1e-5)
    assert venv.action_space.contains(policy(one))


@pytest.mark.slow
def test_dict_keys_may_have_the_names_of_torchs_operators(tmp_path):
    keys = ("cat", "linear", "sub", "tanh", "val_0", "clone")
    model, venv = agent(PPO, spaces.Dict({key: spaces.Box(5, 50, (2,)) for key in keys}))
    assert_plays_alike(model, venv, in_onnx(export_policy(model, tmp_path / "p.onnx")))


def test_a_recurrent_policy_remembers_until_reset(tmp_path):
    model, _ = agent(*CASES["LSTM"])
    policy, obs = Policy.load(export_policy(model, tmp_path / "p.npz")), np.float32([9, 40, 20])
    first, second = policy(obs), policy(obs)
    policy.reset()
    assert not np.array_equal(first, second) and np.array_equal(policy(obs), first)


class Squares(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 3)

    def forward(self, x):
        return x**2


@pytest.mark.slow
def test_a_custom_extractor_goes_to_onnx_with_no_trace_of_this_machine(tmp_path):
    model, venv = agent(options={"policy": {"features_extractor_class": Squares}})
    path = export_policy(model, tmp_path / "p.onnx")
    assert_plays_alike(model, venv, in_onnx(path))
    assert_holds_no_path(path.read_bytes())
    about = {each.key: each.value for each in onnx.load(path).metadata_props}
    assert (about["format"], about["version"]) == ("vecenv-book/onnx-policy", "2")


def assert_holds_no_path(content):
    for private in (Path(__file__).parents[3], sys.prefix, ".py", "stack_trace"):
        assert str(private).encode() not in content


def test_an_npz_holds_no_trace_of_this_machine(tmp_path):
    arrays = np.load(export_policy(agent()[0], tmp_path / "p.npz"))
    assert_holds_no_path(b"".join(array.tobytes() for array in arrays.values()))


def test_cnns_and_custom_extractors_are_refused_for_npz(tmp_path):
    cnn = PPO("CnnPolicy", bare(spaces.Box(0, 255, (36, 40, 3), np.uint8)), n_steps=32)
    custom, _ = agent(options={"policy": {"features_extractor_class": Squares}})
    for model, name in ((cnn, "NatureCNN"), (custom, "Squares")):
        with pytest.raises(ValueError, match=f"{name}.*onnx"):
            export_policy(model, tmp_path / "p.npz")
    assert not (tmp_path / "p.npz").exists()


@pytest.mark.parametrize("name, shift", [("PPO box", 1e-3), ("TRPO", 1), ("A2C binary", 1)])
def test_an_export_that_disagrees_with_predict_leaves_the_old_file(name, shift, tmp_path):
    model, _ = agent(*CASES[name])
    path = export_policy(model, tmp_path / "p.npz")
    before, honest = path.read_bytes(), model.policy._predict
    model.policy._predict = lambda *args, **kwargs: honest(*args, **kwargs) + shift
    with pytest.raises(ValueError, match="predict"):
        export_policy(model, path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_wrapper_that_an_export_cannot_copy_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="Halve"):
        export_policy(small(PPO, Halve(VecNormalize(bare()))), tmp_path / "p.npz")


@pytest.mark.slow
@pytest.mark.parametrize("part", ["policy", "extractor", "in place"])
def test_a_compiled_policy_exports_and_stays_compiled(part, tmp_path):
    model, venv = agent()
    if part == "policy":
        model.policy = torch.compile(model.policy, backend="eager")
    elif part == "extractor":
        model.policy.mlp_extractor = torch.compile(model.policy.mlp_extractor, backend="eager")
    else:
        model.policy.action_net.compile(backend="eager")
    before = repr(model.policy)
    assert_plays_alike(model, venv, Policy.load(export_policy(model, tmp_path / "p.npz")).predict)
    assert_plays_alike(model, venv, in_onnx(export_policy(model, tmp_path / "p.onnx")))
    assert repr(model.policy) == before


@pytest.mark.slow
def test_float32_onnx_holds_no_double_and_keeps_a_small_difference_from_a_large_mean(tmp_path):
    model, venv = agent(PPO, spaces.Box(1e4, 1e4 + 1, (3,)), spaces.Box(-1, 1, (2,), np.float64))
    venv.obs_rms.mean, venv.obs_rms.var = np.full(3, 10_000.5004), np.full(3, 0.1)
    path = export_policy(model, tmp_path / "p.onnx", venv, float32=True)
    assert_plays_alike(model, venv, in_onnx(path))
    assert "double" not in onnx.printer.to_text(onnx.shape_inference.infer_shapes(onnx.load(path)))
    with pytest.raises(ValueError, match="for .onnx"):
        export_policy(model, tmp_path / "p.npz", float32=True)
    model, venv = agent(*CASES["A2C float64"])
    venv.obs_rms.mean, venv.obs_rms.var = np.full(3, 10_000.005), np.full(3, 1e-5)
    with pytest.raises(ValueError, match="without float32=True"):
        export_policy(model, path, venv, float32=True)


def test_an_export_reads_named_values_by_name(tmp_path):
    model, venv = agent()
    rms, row = venv.obs_rms, namedtuple("Row", "c a b")
    norm = Normalizer.from_arrays(rms.mean, rms.var, names=["a", "b", "c"], clip_obs=1.5)
    policy = Policy.load(export_policy(model, tmp_path / "p.npz", norm))
    assert np.array_equal(policy(row(c=30, a=10, b=20)), policy([10, 20, 30]))


@pytest.mark.parametrize(
    "obs, cause",
    [
        (np.zeros(4), "shape"),
        (np.zeros((3, 1)), "shape"),
        (np.array([1, np.nan, 2]), "not finite"),
        (np.float32([1, np.inf, 2]), "not finite"),
        ({"a": 1}, "not a dict"),
        ((np.zeros(3), {}), "reset returns"),
        (["1", "2", "3"], "real numbers"),
    ],
)
def test_policy_refuses_a_bad_observation(obs, cause):
    with pytest.raises(ValueError, match=cause):
        Policy.load(SAMPLES / "policy_v1.npz")(obs)


def test_frozen_samples_act_as_they_did_and_policy_needs_numpy_alone():
    obs, wanted = np.load(SAMPLES / "policy_v1_expected.npz").values()
    np.testing.assert_allclose(Policy.load(SAMPLES / "policy_v1.npz")(obs), wanted, atol=1e-5)
    np.testing.assert_allclose(in_onnx(SAMPLES / "policy_v1.onnx")(obs, None)[0], wanted, atol=1e-5)
    about = {each.key: each.value for each in onnx.load(SAMPLES / "policy_v1.onnx").metadata_props}
    assert (about["format"], about["version"]) == ("vecenv-book/onnx-policy", "1")
    code = (
        "import sys; sys.modules.update(torch=None, gymnasium=None, stable_baselines3=None)\n"
        "from helpers import Policy; Policy.load(sys.argv[1])([9, 9, 9])"
    )
    subprocess.run([sys.executable, "-c", code, SAMPLES / "policy_v1.npz"], check=True)


def test_policy_files_that_are_newer_cut_or_of_another_kind_are_named(tmp_path):
    arrays = dict(np.load(SAMPLES / "policy_v1.npz"))
    header = arrays["header"].tobytes().replace(b'"version": 1', b'"version": 3')
    np.savez(tmp_path / "newer.npz", **arrays | {"header": np.frombuffer(header, np.uint8)})
    np.savez(tmp_path / "pickle.npz", **arrays | {"mean": np.array([print], object)})
    (tmp_path / "cut.npz").write_bytes((SAMPLES / "policy_v1.npz").read_bytes()[:900])
    for path, cause in [
        (tmp_path / "newer.npz", "newer"),
        (tmp_path / "pickle.npz", "plain numbers"),
        (tmp_path / "cut.npz", "cut short"),
        (SAMPLES / "agent_v1/model.zip", "model zip"),
        (SAMPLES / "policy_v1.onnx", "onnxruntime"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Policy.load(path)


@pytest.mark.slow
def test_zoo_agents_export_and_play_as_they_load(zoo, tmp_path):
    models = sorted(zoo.rglob("*.zip"))
    assert len(models) == 7
    for path in models:
        model, venv = load_agent(path, make_vec_env(lambda p=path: gym.make(p.stem), 2, seed=0))
        policy = Policy.load(export_policy(path, tmp_path / "p.npz"))
        assert_plays_alike(model, venv, policy.predict)


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU, torch.nn.SiLU])
@pytest.mark.parametrize("sizes", [[], [5], [5, 7, 6]])
def test_any_depth_and_activation(activation, sizes, tmp_path):
    model, venv = agent(options={"policy": {"net_arch": sizes, "activation_fn": activation}})
    assert_plays_alike(model, venv, Policy.load(export_policy(model, tmp_path / "p.npz")).predict)
