from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation, TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecCheckNan, VecFrameStack, VecNormalize

from helpers.teaching import lesson12
from helpers.teaching.lesson12 import check_dashboard, check_demo, check_for_sac, check_score

NAMES = ("position", "speed", "angle", "angular_velocity")
NUMBERED = [f"{index} {name}" for index, name in enumerate(NAMES)]


def frozen(env, path, norm_reward=False):
    env = VecNormalize.load(path, env)
    env.training, env.norm_reward = False, norm_reward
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


def named(env, container=dict, names=NAMES):
    sensor = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    space = gym.spaces.Dict(container((name, sensor) for name in names))
    return TransformObservation(env, lambda obs: dict(zip(names, obs[:, None], strict=True)), space)


def picked(env, names):
    def join(obs):
        return np.concatenate([obs[name] for name in names])

    return TransformObservation(named(env), join, env.observation_space)


def reordered(env, order):
    flat = FlattenObservation(named(env))
    return TransformObservation(flat, lambda obs: obs[order], flat.observation_space)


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


def watches_first(model, env):
    own_loop(model, env, lambda model, obs: model.predict(obs, deterministic=True)[0])
    return sampled(model, env)[0]


def check_rig(functions):
    lesson12.check_rig(*functions)


def check_log(answers):
    lesson12.check_log(*answers)


def stacked(frames=3, **settings):
    settings = {"norm_reward": False} | settings
    return lambda env: VecNormalize(VecFrameStack(env, frames), **settings)


@pytest.mark.parametrize(
    "check, answer",
    [
        (check_demo, loader(frozen)),
        (check_demo, with_set_parameters),
        (check_dashboard, lambda env: FlattenObservation(named(env, list))),
        (check_dashboard, partial(picked, names=NAMES)),
        (check_dashboard, partial(reordered, order=[2, 3, 0, 1])),
        (check_dashboard, lambda env: FlattenObservation(named(env, names=NUMBERED))),
        (check_rig, (in_radians, lambda action: [1, 0][action])),
        (check_rig, (lambda x: [*x[:2], *np.radians(x[2:])], lambda action: not action)),
        (check_score, lambda model, env: round(sampled(model, env)[0])),
        (check_score, partial(own_loop, choose=lambda model, obs: model.predict(obs)[0])),
        (check_score, watches_first),
        (check_log, ("rollout/exploration_rate", 0.1 * 102_000)),
        (check_log, ("Exploration rate", "10,200")),
        (check_for_sac, stacked(clip_obs=5)),
        (check_for_sac, lambda env: VecCheckNan(stacked()(env))),
    ],
)
def test_right(verdict, check, answer):
    assert verdict(check, answer).startswith("Correct.")


@pytest.mark.parametrize(
    "check, answer, why",
    [
        (check_demo, result_dropped, "unlike the saved agent"),
        (check_demo, loader(lambda env, path: VecNormalize(env, training=False)), "other inputs"),
        (check_demo, loader(lambda env, path: VecNormalize.load(path, env)), "other inputs"),
        (check_demo, loader(lambda env, path: env), "other inputs"),
        (check_demo, loader(partial(frozen, norm_reward=True)), "raw rewards"),
        (check_demo, lambda env, model, stats: PPO.load(model, device="cpu"), "and the env"),
        (check_dashboard, lambda env: env, "named readings"),
        (check_dashboard, named, "does not get"),
        (check_dashboard, lambda env: FlattenObservation(named(env)), "does not get"),
        (
            check_dashboard,
            lambda env: FlattenObservation(named(env, names=sorted(NAMES))),
            "its name",
        ),
        (check_dashboard, lambda env: None, "Return the env"),
        (check_rig, (in_radians, int), "later ones"),
        (check_rig, (np.radians, flipped), "same start"),
        (check_rig, (in_radians, lambda action: -action), "commands are 0 and 1"),
        (check_score, lambda model, env: 55, "you report 55"),
        (check_score, sampled, "one number"),
        (check_score, lambda model, env: evaluate_policy(model, env, 2)[0], "you report"),
        (check_score, lambda model, env: sampled(model, env)[1], "you report"),
        (
            check_score,
            partial(own_loop, choose=lambda m, obs: [m.action_space.sample()]),
            "you report",
        ),
        (check_log, ("ep_rew_mean", 10_200), "not the cause"),
        (check_log, ("epsilon", 10_200), "total_timesteps, ep_rew_mean"),
        (check_log, ("exploration_rate", 102_000), "not the step"),
        (check_for_sac, lambda env: VecFrameStack(VecNormalize(env), 3), "still crashes"),
        (check_for_sac, stacked(training=False), "other inputs"),
        (check_for_sac, stacked(norm_obs=False), "other inputs"),
        (check_for_sac, stacked(norm_reward=True), "raw rewards"),
        (check_for_sac, stacked(frames=1), "shape"),
    ],
)
def test_wrong(verdict, check, answer, why):
    said = verdict(check, answer)
    assert said.startswith("Not yet.") and why in said
