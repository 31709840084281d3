"""Exports beside SB3's real wrappers and `predict`, over whole episodes."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage

from helpers import Policy, export_policy, package_agent, save_agent
from helpers.runtime.policy_layers import score_sizes
from helpers.runtime.spaces import describe_space
from tests.agents import bare, small
from tests.envs import RandomEnv

SAMPLES = Path(__file__).parents[2] / "samples"
VECTOR = spaces.Box(np.float32([5, -9, 100]), np.float32([50, -1, 101]))
MATRIX = spaces.Box(5, 50, (2, 3))
IMAGE = spaces.Box(0, 255, (7, 8, 2), np.uint8)
DICT = spaces.Dict({"z": MATRIX, "a": VECTOR})
LSTM = {"lstm_hidden_size": 6, "n_lstm_layers": 2}


def stack(order=None):
    return lambda venv: VecFrameStack(venv, 3, order)


def normalize(**settings):
    return lambda venv: VecNormalize(venv, clip_obs=2.5, **settings)


STACKS = {  # the wrappers are innermost first
    "no statistics": (PPO, VECTOR, [stack()]),
    "frames normalized": (PPO, VECTOR, [normalize(), stack()]),
    "stack normalized": (SAC, VECTOR, [stack(), normalize()]),
    "matrix, first": (PPO, MATRIX, [stack("first"), normalize()]),
    "dict, frames": (PPO, DICT, [normalize(norm_obs_keys=["z"]), stack()]),
    "dict, stack": (PPO, DICT, [stack({"z": "first", "a": "last"}), normalize()]),
    "recurrent": (RecurrentPPO, VECTOR, [normalize(), stack()]),
    "image": (PPO, IMAGE, [stack(), normalize(norm_obs=False)]),
    "image, by rows": (PPO, IMAGE, [stack("first")]),
    "image, transposed first": (PPO, IMAGE, [VecTransposeImage, normalize(), stack("first")]),
    "image, normalized last": (PPO, IMAGE, [stack(), VecTransposeImage, normalize()]),
}


class MaskedEnv(RandomEnv):
    def action_masks(self):
        rng, sizes = (
            np.random.default_rng(self.steps),
            score_sizes(describe_space(self.action_space)),
        )
        return np.concatenate([rng.permutation(size) <= rng.integers(size) for size in sizes])


def trained(algorithm, venv, wrappers):
    for wrap in wrappers:
        venv = wrap(venv)
    model = small(algorithm, venv, policy=LSTM if algorithm is RecurrentPPO else None)
    with torch.no_grad():  # a new policy's actions are all near 0, which hides mistakes
        for weight in model.policy.parameters():
            weight.add_(torch.randn_like(weight) / weight.shape[-1] ** 0.5)
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    return model


def in_onnx(path):
    """`predict`, written from what book/formats.md says of the graph."""
    session = onnxruntime.InferenceSession(str(path))
    inputs = {each.name: each for each in session.get_inputs()}
    names = [each.name.removeprefix("next_") for each in session.get_outputs()[1:]]
    for name, each in zip(names, session.get_outputs()[1:], strict=True):
        assert (each.shape, each.type) == (inputs[name].shape, inputs[name].type)

    def predict(obs, state, starts, **masks):
        state = state or {
            name: np.zeros(
                [len(starts) if n == "batch" else n for n in inputs[name].shape],
                np.uint8 if "uint8" in inputs[name].type else np.float32,
            )
            for name in names
        }
        for name, array in state.items():
            np.moveaxis(array, inputs[name].shape.index("batch"), 0)[starts] = 0
        action, *after = session.run(
            None, {**(obs if isinstance(obs, dict) else {"obs": obs}), **masks, **state}
        )
        return action, dict(zip(names, after, strict=True))

    return predict


def one_at_a_time(path):
    """`predict`, through plain calls of one `Policy` for each env."""
    policies = [Policy.load(path) for _ in range(2)]

    def predict(obs, state, starts, **masks):
        actions = []
        for i, policy in enumerate(policies):
            if starts[i]:
                policy.reset()
            one = {key: rows[i] for key, rows in obs.items()} if isinstance(obs, dict) else obs[i]
            actions.append(policy(one, **{name: rows[i] for name, rows in masks.items()}))
        return np.array(actions), None

    return predict


def assert_same_episodes(model, raw, *players):
    """Play the model on its own wrappers, and each export on `raw`, a twin of the bare env."""
    venv, theirs, states = model.get_env(), None, [None] * len(players)
    venv.seed(1), raw.seed(1)
    obs, frame, starts, episodes = venv.reset(), raw.reset(), np.ones(2, bool), 0
    while episodes < 5:
        masks = {}
        if isinstance(model, MaskablePPO):
            masks["action_masks"] = np.stack(raw.env_method("action_masks"))
        wanted, theirs = model.predict(obs, theirs, starts, deterministic=True, **masks)
        for i, predict in enumerate(players):
            action, states[i] = predict(frame, states[i], starts, **masks)
            assert action.shape == wanted.shape
            np.testing.assert_allclose(action, wanted, atol=2e-5, rtol=0)
        (obs, _, starts, _), frame = venv.step(wanted), raw.step(wanted)[0]
        episodes += starts.sum()


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_exports_from_the_model_and_from_its_folder(name, tmp_path):
    algorithm, space, wrappers = STACKS[name]
    model = trained(algorithm, bare(space), wrappers)
    live = export_policy(model, tmp_path / "live.npz")
    saved = export_policy(save_agent(model, tmp_path / "agent"), tmp_path / "saved.npz")
    assert Policy.load(live).n_stack == 3
    assert_same_episodes(model, bare(space), one_at_a_time(live), Policy.load(saved).predict)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dict, stack", "recurrent", "image, transposed first"])
def test_a_stack_exports_to_onnx(name, tmp_path):
    algorithm, space, wrappers = STACKS[name]
    model = trained(algorithm, bare(space), wrappers)
    assert_same_episodes(model, bare(space), in_onnx(export_policy(model, tmp_path / "p.onnx")))


@pytest.mark.slow
def test_rl_zoos_atari_stack_exports_to_onnx(tmp_path):
    screen, buttons = spaces.Box(0, 255, (84, 84, 1), np.uint8), spaces.Discrete(6)
    venv = VecFrameStack(bare(screen, buttons), 4)
    model = PPO("CnnPolicy", venv, n_steps=8, batch_size=16, seed=0)
    (tmp_path / "zoo/Pong").mkdir(parents=True)
    model.save(tmp_path / "zoo/Pong.zip")
    (tmp_path / "zoo/Pong/config.yml").write_text("frame_stack: 4\n")
    graph = in_onnx(export_policy(tmp_path / "zoo/Pong.zip", tmp_path / "p.onnx", False))
    assert_same_episodes(model, bare(screen, buttons), graph)


def test_a_zip_that_records_no_stack_takes_stacked_input_until_it_is_given_the_env(tmp_path):
    model = trained(PPO, bare(), [stack(), normalize()])
    model.save(tmp_path / "model.zip")
    model.get_env().save(tmp_path / "vecnormalize.pkl")
    policy = Policy.load(export_policy(tmp_path / "model.zip", tmp_path / "p.npz"))
    assert policy.observation_space.shape == (9,)
    with pytest.raises(ValueError, match="takes stacked input"):
        policy(np.ones(3))
    export_policy(tmp_path / "model.zip", tmp_path / "p.npz", env=stack()(bare()))
    assert_same_episodes(model, bare(), Policy.load(tmp_path / "p.npz").predict)


@pytest.mark.parametrize("name", ["frames normalized", "image, by rows"])
def test_the_zip_of_an_agent_or_a_package_exports_alone_with_its_stack(name, tmp_path):
    algorithm, space, wrappers = STACKS[name]
    model = trained(algorithm, bare(space), wrappers)
    save_agent(model, tmp_path / "agent")
    package_agent(model, wrappers[-1](bare(space)), tmp_path / "hub", n_eval_episodes=1)
    for found in (tmp_path / "agent/model.zip", *tmp_path.glob("hub/ppo*.zip")):
        alone = shutil.copy(found, tmp_path / "alone.zip")
        for source in (alone, PPO.load(alone, device="cpu")):
            policy = Policy.load(export_policy(source, tmp_path / "p.npz"))
            assert_same_episodes(model, bare(space), policy.predict)


def test_statistics_from_under_the_stack_are_put_back_there(tmp_path):
    model = trained(PPO, bare(), [normalize(), stack()])
    inner = model.get_vec_normalize_env()
    policy = Policy.load(export_policy(model, tmp_path / "p.npz", inner))
    assert_same_episodes(model, bare(), policy.predict)
    model.save(tmp_path / "model.zip")
    inner.save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(ValueError, match="VecFrameStack"):
        export_policy(tmp_path / "model.zip", tmp_path / "p.npz")
    export_policy(tmp_path / "model.zip", tmp_path / "p.npz", env=stack()(bare()))
    assert_same_episodes(model, bare(), Policy.load(tmp_path / "p.npz").predict)


def test_stacks_that_an_export_does_not_copy_are_refused(tmp_path):
    for space, wrappers, cause in [
        (VECTOR, [stack(), stack()], "around another"),
        (spaces.Box(0, 99, (3,), np.int32), [normalize(), stack()], "as int32"),
    ]:
        with pytest.raises(ValueError, match=cause):
            export_policy(trained(PPO, bare(space), wrappers), tmp_path / "p.npz")


@pytest.mark.parametrize(
    "actions", [spaces.Discrete(5), spaces.MultiDiscrete([3, 2, 4]), spaces.MultiBinary(3)]
)
@pytest.mark.parametrize("name", ["p.npz", pytest.param("p.onnx", marks=pytest.mark.slow)])
def test_both_exports_take_masks(actions, name, tmp_path):
    def make():
        return make_vec_env(lambda: MaskedEnv(None, actions), 2)

    model = trained(MaskablePPO, make(), [normalize()])
    path = export_policy(model, tmp_path / name)
    if name == "p.onnx":
        assert_same_episodes(model, make(), in_onnx(path))
    else:
        policy = Policy.load(path)
        assert_same_episodes(model, make(), one_at_a_time(path), policy.predict)
        assert policy.masked and np.isfinite(evaluate_policy(policy, make(), 2)[0])


@pytest.fixture
def frozen():
    """MaskablePPO on a stack of three normalized frames, with five actions."""
    return Policy.load(SAMPLES / "policy_v2.npz"), np.load(SAMPLES / "policy_v2_expected.npz")


def test_frozen_version_2_samples_act_as_the_model_did(frozen):
    policy, episode = frozen
    for predict in (policy.predict, in_onnx(SAMPLES / "policy_v2.onnx")):
        state = None
        for obs, starts, masks, wanted in zip(*episode.values(), strict=True):
            action, state = predict(obs, state, starts, action_masks=masks)
            assert np.array_equal(action, wanted)
    about = {each.key: each.value for each in onnx.load(SAMPLES / "policy_v2.onnx").metadata_props}
    assert (about["version"], about["n_stack"]) == ("2", "3")


@pytest.mark.parametrize(
    "obs, masks, cause",
    [
        (np.ones(3), None, "Pass action_masks="),
        (np.ones(3), np.zeros(5, bool), "allows no action"),
        (np.ones(3), np.ones(4, bool), r"in the shape \(5,\), not \(4,\)"),
        (np.ones(3), [0, 1, 2, 3, 4], "actions' numbers"),
        (np.ones(3), [[True] * 3, [True] * 2], "end to end"),
        (np.ones(9), [1] * 5, "pass one raw frame"),
        (np.array([1, np.nan, 1]), [1] * 5, "not finite"),
        (np.ones((2, 3)), np.ones((2, 5)), "call reset"),
    ],
)
def test_a_bad_call_is_refused_and_leaves_the_frames(frozen, obs, masks, cause):
    policy = frozen[0]
    policy(np.float32([9, 40, 20]), action_masks=[1, 0, 0, 1, 1])
    before = pickle.dumps(policy)
    with pytest.raises(ValueError, match=cause):
        policy(obs, action_masks=masks)
    assert pickle.dumps(policy) == before


def test_a_policy_without_masks_refuses_them():
    with pytest.raises(ValueError, match="takes no action masks"):
        Policy.load(SAMPLES / "policy_v1.npz")(np.ones(3), action_masks=[True, True])
