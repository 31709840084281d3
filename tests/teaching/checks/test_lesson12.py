from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation, TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecCheckNan, VecFrameStack, VecMonitor, VecNormalize

from helpers.teaching.checks import lesson12 as check

NAMES = ("position", "speed", "angle", "angular_velocity")


def frozen(env, path):
    env = VecNormalize.load(path, env)
    env.training = env.norm_reward = False
    return env


def with_set_parameters(env, model_path, stats_path):
    model = PPO("MlpPolicy", env := frozen(env, stats_path), device="cpu")
    model.set_parameters(model_path)
    return model, env


def result_dropped(env, model_path, stats_path):
    model = PPO("MlpPolicy", env := frozen(env, stats_path), device="cpu")
    PPO.load(model_path)
    return model, env


def loader(wrap):
    return lambda env, model, stats: [PPO.load(model, device="cpu"), wrap(env, stats)]


def named(env, container=dict):
    sensor = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    space = gym.spaces.Dict(container((name, sensor) for name in NAMES))
    return TransformObservation(env, lambda obs: dict(zip(NAMES, obs[:, None], strict=True)), space)


def picked(env, names):
    def join(obs):
        return np.concatenate([obs[name] for name in names])

    return TransformObservation(named(env), join, env.observation_space)


def reordered(env, order):
    flat = FlattenObservation(named(env))
    return TransformObservation(flat, lambda obs: obs[order], flat.observation_space)


def from_the_log(model, env):
    return np.mean([episode["r"] for episode in model.ep_info_buffer])


def sampled(model, env, episodes=4):
    return evaluate_policy(model, env, episodes, deterministic=False)


def own_loop(model, env, choose):
    obs, done, total = env.reset(), False, 0
    while not done:
        obs, (reward,), (done,), _ = env.step(choose(model, obs))
        total += reward
    return total


def in_radians(reading):
    reading[2:] /= 57.3
    return reading


def flipped(action):
    return 1 - action


def rig_driver(functions):
    check.rig_driver(*functions)


def log_reading(answers):
    check.log_reading(*answers)


@pytest.mark.parametrize(
    "judge, answer",
    [
        (check.demo_loader, loader(frozen)),
        (check.demo_loader, with_set_parameters),
        (check.dashboard, lambda env: FlattenObservation(named(env, list))),
        (check.dashboard, partial(picked, names=NAMES)),
        (check.dashboard, partial(reordered, order=[2, 3, 0, 1])),
        (rig_driver, (in_radians, lambda action: [1, 0][action])),
        (rig_driver, (lambda x: [*x[:2], *np.radians(x[2:])], lambda action: not action)),
        (check.feeder_score, lambda model, env: round(sampled(model, env)[0])),
        (check.feeder_score, partial(own_loop, choose=lambda model, obs: model.predict(obs)[0])),
        (log_reading, ("rollout/exploration_rate", 0.1 * 102_000)),
        (log_reading, ("Exploration rate", "10,200")),
        (log_reading, ("exploration_rate", 10_000)),
        (check.off_policy_env, lambda env: VecCheckNan(VecNormalize(VecFrameStack(env, 3)))),
        (
            check.off_policy_env,
            lambda env: VecNormalize(VecFrameStack(VecMonitor(env), 3), norm_reward=False),
        ),
        (check.evaluation_env, frozen),
        (check.training_env, lambda env: VecNormalize(VecMonitor(env))),
        (check.interval, lambda env, steps, n: EvalCallback(env, eval_freq=max(steps // n, 1))),
        (check.force, lambda env, value: env.env_method("set_wrapper_attr", "force_mag", value)),
    ],
)
@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_right(verdict, judge, answer):
    assert verdict(judge, answer).startswith("Correct.")


@pytest.mark.parametrize(
    "judge, answer, why",
    [
        (check.demo_loader, result_dropped, "unlike the saved agent"),
        (check.demo_loader, loader(lambda env, path: VecNormalize(env)), "inputs"),
        (check.demo_loader, loader(lambda env, path: VecNormalize.load(path, env)), "inputs"),
        (check.demo_loader, loader(lambda env, path: env), "Keep a VecNormalize"),
        (check.demo_loader, lambda env, model, stats: PPO.load(model, device="cpu"), "and the env"),
        (check.dashboard, lambda env: env, "named readings"),
        (check.dashboard, named, "does not get"),
        (check.dashboard, lambda env: FlattenObservation(named(env)), "does not get"),
        (check.dashboard, partial(reordered, order=[3, 2, 1, 0]), "does not get"),
        (check.dashboard, lambda env: None, "Return the env"),
        (rig_driver, (in_radians, int), "later ones"),
        (rig_driver, (np.radians, flipped), "same start"),
        (rig_driver, (in_radians, lambda action: -action), "commands are 0 and 1"),
        (rig_driver, (lambda x: x / [1, 1, 57.3, 1], flipped), "same start"),
        (check.feeder_score, lambda model, env: 55, "whole episode"),
        (check.feeder_score, from_the_log, "whole episode"),
        (check.feeder_score, sampled, "one number"),
        (check.feeder_score, lambda model, env: evaluate_policy(model, env, 2)[0], "its actions"),
        (check.feeder_score, lambda model, env: sampled(model, env)[1], "mean return"),
        (
            check.feeder_score,
            partial(own_loop, choose=lambda model, obs: [model.action_space.sample()]),
            "its actions",
        ),
        (log_reading, ("ep_rew_mean", 10_200), "not the cause"),
        (log_reading, ("exploration_rate", 102_000), "not the step"),
        (log_reading, ("exploration_rate", 12_000), "not the step"),
        (log_reading, ("exploration_rate", None), "as a number"),
        (check.off_policy_env, VecNormalize, "three frames"),
        (check.off_policy_env, lambda env: VecNormalize(VecFrameStack(env, 4)), "three frames"),
        (
            check.off_policy_env,
            lambda env: VecNormalize(VecFrameStack(env, 3), norm_obs=False),
            "be normalized",
        ),
        (check.off_policy_env, lambda env: VecFrameStack(VecNormalize(env), 3), "still crashes"),
        (check.off_policy_env, lambda env: VecFrameStack(env, 3), "Keep a VecNormalize"),
        (
            check.off_policy_env,
            lambda env: VecNormalize(VecFrameStack(VecNormalize(env), 3)),
            "only once",
        ),
        (check.evaluation_env, lambda env, path: VecNormalize.load(path, env), "still change"),
        (check.training_env, VecNormalize, "Keep the monitor"),
        (check.interval, lambda env, steps, n: EvalCallback(env, eval_freq=steps // n), "0"),
        (check.force, lambda env, value: env.set_attr("force_mag", value), "forces"),
    ],
)
def test_wrong(verdict, judge, answer, why):
    said = verdict(judge, answer)
    assert said.startswith("Not yet.") and why in said
