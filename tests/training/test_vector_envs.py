"""Every helper that takes an env names the adapter for a vector env, and works through it."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor, VecNormalize

import helpers
from helpers import Normalizer, VectorEnvAdapter, diagnose
from helpers.training.sb3.stack import share_envs
from tests.agents import small
from tests.envs import RandomEnv
from tools.paths import lesson_numbered
from tools.tidy import read, tags


def pendulums(library="gymnasium"):
    if library == "envpool":
        envpool = pytest.importorskip("envpool")
        return envpool.make_gymnasium("Pendulum-v1", num_envs=2, max_episode_steps=5)
    return gym.make_vec("Pendulum-v1", 2, "sync", max_episode_steps=5)


@pytest.fixture(params=["gymnasium", "envpool"])
def library(request):
    return request.param


@pytest.fixture
def model(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = small(PPO, VecNormalize(VecMonitor(VectorEnvAdapter(pendulums(library)))), n_epochs=1)
    helpers.save_agent(model, "agent")
    return model


def train_with_evaluation(model, env):
    callback = helpers.SyncedEvalCallback(env, every_steps=16, n_eval_episodes=2, verbose=0)
    model.learn(16, callback, reset_num_timesteps=False)
    return callback.last_mean_reward < 0


DOORS = {
    "load_agent": lambda model, env: helpers.load_agent("agent", env)[1].reset().any(),
    "SyncedEvalCallback": train_with_evaluation,
    "diagnose": lambda model, env: diagnose(model, env, steps=20).errors,  # it lacks statistics
    "package_agent": lambda model, env: helpers.package_agent(
        model, env, "hub", stats=model.env, n_eval_episodes=2
    ),
    "recover_statistics": lambda model, env: (
        helpers.recover_statistics(model, env, 1000, progress=False).steps
    ),
    "wrap": lambda model, env: Normalizer.from_vec_env(model.env).wrap(env).reset().any(),
}
REFUSALS = {
    **DOORS,
    "save_agent": lambda model, env: helpers.save_agent(model, "other", env=env),
    "export_policy": lambda model, env: helpers.export_policy(model, "policy.npz", env=env),
    "FrozenNormalize": lambda m, env: helpers.FrozenNormalize(env, Normalizer.from_vec_env(m.env)),
    "advise": lambda model, env: helpers.advise(env, progress=False),
    "advise, by a function": lambda model, env: helpers.advise(lambda: env, progress=False),
    "GroupedVecEnv": lambda model, env: helpers.GroupedVecEnv(env),
    "GroupedVecEnv, by a function": lambda model, env: helpers.GroupedVecEnv([lambda: env]),
}


def test_each_helper_names_the_adapter(model, library):
    for call in REFUSALS.values():
        with pytest.raises(ValueError, match=r"VectorEnvAdapter\(env\)"):
            call(model, pendulums(library))


@pytest.mark.parametrize("door", DOORS)
def test_each_helper_works_through_the_adapter(model, library, door):
    assert DOORS[door](model, VecMonitor(VectorEnvAdapter(pendulums(library))))


def test_a_model_that_trained_through_the_adapter_is_healthy_and_exports(model):
    assert not diagnose(model, steps=40).problems
    assert helpers.profile_training(model, seconds=0.01).steps
    helpers.export_policy(model, "policy.npz")
    obs = np.float32([0.6, 0.8, 2])
    expected, _ = model.predict(model.env.normalize_obs(obs), deterministic=True)
    assert np.allclose(helpers.Policy.load("policy.npz")(obs), expected, atol=1e-5)


class HomeMade(VecEnv):
    """The adapter that merges the two flags. It may copy the observation as the terminal one."""

    def __init__(self, envs, terminal=None):
        self.envs, self.workers = envs, envs.num_envs  # names that other VecEnvs use for lists
        self.terminal = terminal
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self):
        return self.envs.reset(seed=0)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        obs, rewards, terminated, truncated, info = self.envs.step(self.actions)
        dones, infos = terminated | truncated, [{} for _ in obs]
        for i in np.flatnonzero(dones) if self.terminal else []:
            infos[i]["terminal_observation"] = deepcopy(info.get("final_obs", obs)[i])
        return obs, rewards, dones, infos

    def get_attr(self, name, indices=None):
        return list(self.envs.get_attr(name))

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs

    close = set_attr = env_method = None


@pytest.mark.parametrize("door", DOORS)
def test_each_helper_works_through_a_home_made_adapter(door, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = small(PPO, VecNormalize(VecMonitor(HomeMade(pendulums()))), n_epochs=1)
    helpers.save_agent(model, "agent")
    assert DOORS[door](model, VecMonitor(HomeMade(pendulums())))


def test_two_adapters_around_one_vector_env_share_it():
    envs = pendulums()
    assert share_envs(HomeMade(envs), VectorEnvAdapter(envs))
    assert not share_envs(HomeMade(envs), VectorEnvAdapter(pendulums()))


def test_envs_that_are_held_in_a_tuple_can_be_shared():
    first, second = (DummyVecEnv([RandomEnv]) for _ in range(2))
    second.envs = tuple(first.envs)
    assert share_envs(first, second)


def test_a_new_model_with_a_new_wrapper_is_healthy():
    def far_from_zero():
        return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda o: o + 99, None)

    model = small(PPO, VecNormalize(make_vec_env(far_from_zero, 2)), steps=0)
    assert not diagnose(model, steps=40).problems


def test_episodes_with_a_discrete_observation_are_watched():
    def lake():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 1.0)

    sound = diagnose(small(PPO, make_vec_env(lake, 2), steps=0), steps=250)
    assert not sound.problems and "raised" not in " ".join(sound.unchecked)
    late = diagnose(small(PPO, HomeMade(SyncVectorEnv([lake] * 2), True), steps=0), steps=250)
    assert "false-transition" in [finding.code for finding in late.errors]


def sparse():
    return gym.wrappers.TransformReward(RandomEnv(), lambda reward: 0.0)


@pytest.mark.parametrize(
    "make_env, mode, terminal, severities",
    [
        (RandomEnv, AutoresetMode.NEXT_STEP, False, ["error"]),
        (RandomEnv, AutoresetMode.NEXT_STEP, True, ["error"]),
        (sparse, AutoresetMode.NEXT_STEP, True, ["warning"]),
        (RandomEnv, AutoresetMode.SAME_STEP, False, []),
        (RandomEnv, AutoresetMode.SAME_STEP, True, []),
        (sparse, AutoresetMode.SAME_STEP, True, []),
    ],
)
def test_the_false_transition_is_found_and_its_fix_clears_it(
    make_env, mode, terminal, severities, tmp_path, monkeypatch
):
    def found():
        return [f for f in diagnose(model, steps=60).findings if f.code == "false-transition"]

    monkeypatch.chdir(tmp_path)
    base = HomeMade(SyncVectorEnv([make_env] * 2, autoreset_mode=mode), terminal)
    model = small(PPO, VecNormalize(base), n_epochs=1)
    findings = found()
    assert [finding.severity for finding in findings] == severities
    for finding in findings:
        exec(finding.fix, {"model": model, "make_env": make_env})
        assert not found()


def test_diagnose_says_when_it_did_not_see_a_home_made_vec_env_end_an_episode():
    model = small(PPO, HomeMade(gym.make_vec("Pendulum-v1", 2, "sync")), steps=0)
    assert "none ended" in str(diagnose(model, steps=4))
    eval_env = DummyVecEnv([lambda: gym.make("Pendulum-v1")])
    assert "and no eval_env" in " ".join(diagnose(model, eval_env, steps=4).unchecked)


def test_the_false_transition_of_an_envpool_is_found():
    envs = pendulums("envpool")
    envs.get_attr = lambda name: [None] * 2
    report = diagnose(small(PPO, HomeMade(envs), steps=0), steps=40)
    assert "false-transition" in [finding.code for finding in report.errors]


def test_the_lessons_adapter_takes_an_envpool_with_the_two_changes_that_it_names():
    cells = read(lesson_numbered(16)).cells
    code = next(cell.source for cell in cells if "fix" in tags(cell)).split("\nvenv = ")[0]
    code = code.replace(
        "obs, _ = self.envs.reset(options", "obs[dones], _ = self.envs.reset(options"
    )
    code = code.replace("list(self.envs.get_attr(name))", "[None] * self.num_envs")
    exec(code, names := {})
    envs = pendulums("envpool")
    by_hand, ours = names["Adapter"](envs), VectorEnvAdapter(pendulums("envpool"))
    envs.reset()  # VectorEnvAdapter makes these two calls to try its pool
    envs.reset(options={"reset_mask": np.array([True, False])})
    assert np.array_equal(by_hand.reset(), ours.reset())
    for actions in np.zeros((12, 2, 1), np.float32):
        assert np.array_equal(by_hand.step(actions)[0], ours.step(actions)[0])
