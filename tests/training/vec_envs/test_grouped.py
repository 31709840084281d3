"""GroupedVecEnv gives what DummyVecEnv gives."""

import multiprocessing
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers import GroupedVecEnv
from tests.envs import RandomEnv, assert_same
from tests.training.vec_envs.starting import START

SPACES = {
    "box": spaces.Box(-1, 1, (3,)),
    "float64": spaces.Box(-1, 1, (2, 2), np.float64),
    "scalar": spaces.Box(-1, 1, ()),
    "image": spaces.Box(0, 255, (8, 8, 3), np.uint8),
    "discrete": spaces.Discrete(5, start=2),
    "multi_discrete": spaces.MultiDiscrete([3, 4]),
    "multi_binary": spaces.MultiBinary((2, 3)),
    "dict": spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Discrete(3)),
    "tuple": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiBinary(2)]),
}


def run(venv, steps=25):
    venv.seed(3)
    venv.set_options({"level": 2})
    venv.action_space.seed(0)
    seen = [venv.reset(), list(venv.reset_infos)]
    for _ in range(steps):
        actions = [venv.action_space.sample() for _ in range(venv.num_envs)]
        plain = not isinstance(venv.action_space, spaces.Dict | spaces.Tuple)
        seen += [venv.step(np.array(actions) if plain else actions), list(venv.reset_infos)]
    seen += [venv.reset(), list(venv.reset_infos)]
    venv.close()
    return seen


@pytest.mark.parametrize(
    ("name", "n_envs", "n_workers"),
    [
        *((name, 3, 1) for name in SPACES),
        ("box", 1, 1),
        ("box", 3, 0),
        ("box", 5, 2),
        ("box", 3, 9),
    ],
)
def test_same_data_as_dummy(name, n_envs, n_workers):
    fns = [lambda: RandomEnv(SPACES[name], SPACES[name])] * n_envs
    assert_same(run(GroupedVecEnv(fns, n_workers, START)), run(DummyVecEnv(fns)))


class Sloppy(gym.Wrapper):
    """Returns float64 for a float32 space, and reuses its info and the list inside."""

    def __init__(self, env):
        super().__init__(env)
        self.info = {"history": []}

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        self.info["history"].append(action.dtype.name)
        return obs.astype(float) / 3, reward, terminated, truncated, self.info


def test_casts_and_copies_as_dummy_does():
    fns = [lambda: Sloppy(RandomEnv())] * 4
    assert_same(run(GroupedVecEnv(fns, 1, START)), run(DummyVecEnv(fns)))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_whole_interface_with_classes_that_a_worker_cannot_import(method):
    class Tag:
        def __init__(self, value):
            self.value = value

    class Local(gym.Wrapper):
        def add(self, a, b=0):
            return Tag(self.get_wrapper_attr("gravity") + a + b)

        def render(self):
            return np.zeros((2, 2, 3), np.uint8)

    fns = [lambda: Local(gym.make("CartPole-v1", render_mode="rgb_array"))] * 3
    venv = GroupedVecEnv(fns, 1, method)
    assert venv.env_is_wrapped(Local) == [True] * 3
    assert venv.env_is_wrapped(gym.Wrapper, 2) == [True]
    assert venv.env_is_wrapped(Monitor) == [False] * 3
    assert venv.has_attr("gravity") and not venv.has_attr("nothing")
    with pytest.raises(AttributeError, match="Env 2"):
        venv.get_attr("nothing", [2])
    assert venv.env_map(lambda env: "torch" in sys.modules, 2) == [method == "fork"]
    venv.set_attr("gravity", 1.0, indices=[-1])
    assert venv.get_attr("gravity", [2, 0, 2]) == [1.0, 9.8, 1.0]
    assert venv.get_attr("gravity", np.int64(1)) == [9.8]
    assert [tag.value for tag in venv.env_method("add", 1, b=2, indices=iter([2]))] == [4.0]
    assert venv.render().shape == (4, 4, 3)
    assert venv.metadata == DummyVecEnv(fns).metadata
    assert_same(run(venv), run(DummyVecEnv(fns)))


def test_ppo_trains_to_the_same_weights():
    def weights(**kwargs):
        venv = VecNormalize(make_vec_env("CartPole-v1", 5, **kwargs))
        model = PPO("MlpPolicy", venv, n_steps=32, batch_size=80, n_epochs=2, seed=1).learn(480)
        venv.close()
        return torch.nn.utils.parameters_to_vector(model.policy.parameters())

    grouped = weights(
        vec_env_cls=GroupedVecEnv, vec_env_kwargs={"n_workers": 2, "start_method": START}
    )
    assert torch.equal(grouped, weights())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "env_fns"),
        ((RandomEnv,), "env_fns"),
        (([RandomEnv()],), "env_fns"),
        (([RandomEnv], -1), "n_workers"),
        (([RandomEnv], 1.5), "n_workers"),
        (([RandomEnv], 1, "thread"), "start_method"),
        (([lambda: 3],), "not a Gymnasium"),
        (([lambda env=RandomEnv(): env] * 4, 1, START), "one env twice"),  # noqa: B008
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        GroupedVecEnv(*arguments)


def test_wrong_number_of_actions_and_use_after_close():
    venv = GroupedVecEnv([RandomEnv] * 2, 1, START)
    with pytest.raises(ValueError, match="Expected 2 actions"):
        venv.step(np.zeros((3, 2)))
    venv.close()
    venv.close()
    with pytest.raises(ValueError, match="closed"):
        venv.reset()
