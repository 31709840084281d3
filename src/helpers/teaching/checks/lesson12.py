"""Checks for lesson 12. Each runs the reader's repair and looks at what it does.

The last four serve the cases in copies of the lesson that people have already downloaded.
"""

import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from helpers.teaching.checks import WrongAnswer, exercise, expect
from helpers.teaching.checks.labels import plain
from helpers.teaching.clinic import EXPLORATION_FRACTION, FIRST_STEPS, MORE_STEPS
from helpers.teaching.envs.cartpole import millimetre_cartpole
from helpers.teaching.envs.clinic import PUSH, SHIFT_STEPS, Feeder, cartpole_rig
from helpers.teaching.envs.positioner import Positioner
from helpers.training.sb3.stack import normalizers

_FORWARD = np.ones((1, 2), np.float32)


def _returned(env: Any) -> VecEnv:
    expect(isinstance(env, VecEnv), f"Return the env, not {type(env).__name__}.")
    expect(normalizers(env), "The agent needs normalized observations. Keep a VecNormalize.")
    result: VecEnv = env
    return result


@exercise
def demo_loader(answer: Callable[[VecEnv, str, str], tuple[Any, VecEnv]]) -> str:
    """`answer(bare_env, model_path, stats_path)` must give the saved agent and its frozen env."""
    for seed in (1001, 2002):
        rng = np.random.default_rng(seed)
        source: Any = VecNormalize(make_vec_env(millimetre_cartpole, 8))
        source.obs_rms.update(rng.normal([2400, 0, 0, 0], [200, 300, 0.1, 0.5], (100, 4)))
        saved = PPO("MlpPolicy", source, seed=seed, device="cpu")
        with tempfile.TemporaryDirectory() as folder:
            paths = f"{folder}/agent-{seed}.zip", f"{folder}/stats-{seed}.pkl"
            saved.save(paths[0])
            source.save(paths[1])
            pair = answer(make_vec_env(millimetre_cartpole, 8), *paths)
        expect(
            isinstance(pair, tuple | list) and len(pair) == 2 and hasattr(pair[0], "predict"),
            "Return the model and the env, in that order.",
        )
        model, env = pair
        inputs = rng.normal(size=(200, 4)).astype(np.float32)
        ours, theirs = (each.predict(inputs, deterministic=True)[0] for each in (model, saved))
        expect(
            np.array_equal(ours, theirs), "Given the same inputs, it acts unlike the saved agent."
        )
        _returned(env).reset()
        obs, rewards, *_ = env.step(np.zeros(8, int))
        wanted: Any = source.normalize_obs(normalizers(env)[-1].get_original_obs())
        same = np.allclose(np.asarray(obs), wanted)
        expect(same, "The model is right, but its inputs no longer are.")
        expect(np.all(rewards == 1), "The model is right, but the env no longer gives raw rewards.")
    return "It plays as the saved agent does."


@exercise
def dashboard(answer: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]) -> str:
    """`answer(env)` must pass through named readings, and end with the env's own observation."""
    env, bare = answer(millimetre_cartpole()), millimetre_cartpole()
    expect(isinstance(env, gym.Env), f"Return the env, not {type(env).__name__}.")
    layer = env
    while isinstance(layer, gym.Wrapper) and not isinstance(
        layer.observation_space, gym.spaces.Dict
    ):
        layer = layer.env
    expect(isinstance(layer, gym.Wrapper), "The dashboard still needs its named readings.")
    for seed in range(3):
        pairs = [(env.reset(seed=seed)[0], bare.reset(seed=seed)[0])]
        pairs += [(env.step(action)[0], bare.step(action)[0]) for action in (0, 1, 1)]
        for got, wanted in pairs:
            expect(
                np.shape(got) == wanted.shape and np.allclose(got, wanted),
                "The agent does not get the observations that it got without the dashboard.",
            )
    return "The dashboard has its names, and the agent has its array."


@exercise
def rig_driver(to_agent: Callable[[np.ndarray], Any], to_rig: Callable[[int], Any]) -> str:
    """Through the two functions, the rig must behave as the simulator does."""
    rig, simulator = cartpole_rig(), millimetre_cartpole()

    def agree(reading: np.ndarray, wanted: np.ndarray) -> bool:
        got = np.asarray(to_agent(reading.copy()))
        return got.shape == wanted.shape and np.allclose(got, wanted, rtol=0.02)

    for seed in range(4):
        expect(
            agree(rig.reset(seed=seed)[0], simulator.reset(seed=seed)[0]),
            "From the same start, the agent gets other readings than in the simulator.",
        )
        for action in np.random.default_rng(seed).permutation([0, 0, 1, 1, 1]):
            command = to_rig(int(action))
            expect(
                command in (0, 1),
                f"to_rig turns {action} into {command}, and the rig's commands are 0 and 1.",
            )
            expect(
                agree(rig.step(command)[0], simulator.step(action)[0]),
                "The first readings agree, but after the same actions the later ones do not.",
            )
    return "Through your functions, the rig and the simulator agree at every step."


class _RecordedFeeder(Feeder):
    def __init__(self) -> None:
        super().__init__()
        self.actions: list[int] = []

    def step(self, action: Any) -> Any:
        self.actions.append(int(action))
        return super().step(action)


@exercise
def feeder_score(answer: Callable[[PPO, VecEnv], Any]) -> str:
    """`answer(model, env)` must return the mean return of the model as it acted in training."""
    for pushes in (0.8, 0.25):
        env = make_vec_env(_RecordedFeeder)
        model = PPO("MlpPolicy", env, seed=0, device="cpu")
        head: Any = model.policy.action_net
        head.weight.data.zero_()
        head.bias.data = torch.tensor([pushes, 1 - pushes]).log()
        model.ep_info_buffer = deque([{"r": 55.0, "l": SHIFT_STEPS}])  # as training leaves it
        score = answer(model, env)
        expect(score is not None and np.size(score) == 1, "Return one number: the mean return.")
        (returns,), (taken,) = env.env_method("get_episode_rewards"), env.get_attr("actions")
        expect(returns, "Play at least one whole episode on the env that you are given.")
        expect(
            abs(taken.count(PUSH) / len(taken) - pushes) < 0.15,
            "The agent still acts differently from how it did in training. Look at its actions.",
        )
        expect(
            np.isclose(score, np.mean(returns), atol=0.5),  # it may be rounded
            "That is not those episodes' mean return.",
        )
    return "That is the agent that the training log described."


@exercise
def log_reading(column: str, recovers_at: float) -> str:
    """The column that explains the drop in `continued_run`, and the step at which it is over."""
    expect(
        plain(column).endswith("explorationrate"),
        "That column is not the cause. Which change alone would lower the return this much?",
    )
    try:
        step = float(str(recovers_at).replace(",", ""))
    except ValueError:
        raise WrongAnswer("That is the cause. Give the step as a number.") from None
    wanted = EXPLORATION_FRACTION * (FIRST_STEPS + MORE_STEPS)
    expect(
        np.isclose(step, wanted, rtol=0.1),  # it is estimated from a log of rounded numbers
        "That is the cause, but not the step. How fast does it change, and where must it get to?",
    )
    return f"Nothing was lost, and the run would have recovered by itself, at step {wanted:,.0f}."


@exercise
def off_policy_env(answer: Callable[[VecEnv], VecEnv]) -> str:
    """`answer(bare_env)` must stack three frames, normalize, and work with a replay buffer."""
    for task, features in ((Positioner, 4), ("Pendulum-v1", 3)):
        env = _returned(answer(make_vec_env(task)))
        expect(
            env.observation_space.shape == (3 * features,),
            "The agent should still see three frames of the env that it is given.",
        )
        expect(
            sum(each.norm_obs for each in normalizers(env)) == 1,
            "Observations should still be normalized, and only once.",
        )
        try:
            SAC("MlpPolicy", env, buffer_size=10, device="cpu").learn(3)
        except ValueError as error:
            expect(False, f"SAC still crashes: {error}")
    return "The buffer and the policy now agree on the shape."


@exercise
def evaluation_env(answer: Callable[[VecEnv, Path], VecEnv]) -> str:
    """`answer(bare_env, stats_path)` must apply the saved statistics once, frozen."""
    source: Any = VecNormalize(make_vec_env(Positioner))
    source.obs_rms.update(np.random.default_rng(0).normal(60, 40, (100, 4)))
    with tempfile.TemporaryDirectory() as folder:
        source.save(path := Path(folder) / "stats.pkl")
        env = _returned(answer(make_vec_env(Positioner), path))
    found: list[Any] = normalizers(env)
    expect(
        len(found) == 1, f"Each observation is normalized {len(found)} times. Count the wrappers."
    )
    expect(
        np.array_equal(found[0].obs_rms.mean, source.obs_rms.mean),
        "The wrapper's mean is not the saved one. Where does it get its statistics from?",
    )
    env.reset()
    env.step(_FORWARD)
    expect(
        found[0].obs_rms.count == source.obs_rms.count,
        "The statistics still change as the env steps. Which object has training set to False?",
    )
    expect(found[0].norm_obs, "The policy now gets raw observations.")
    expect(not found[0].norm_reward, "Rewards are still scaled.")
    return "One wrapper, the saved statistics, frozen."


@exercise
def training_env(answer: Callable[[VecEnv], VecEnv]) -> str:
    """`answer(bare_env)` must scale rewards for the agent and log raw returns."""
    machine = Positioner(max_steps=2)
    env = _returned(answer(DummyVecEnv([lambda: machine])))
    expect(
        normalizers(env)[0].norm_reward, "That changes what the agent learns from. Keep scaling."
    )
    env.reset()
    info = [env.step(_FORWARD)[3][0] for _ in range(2)][-1]
    expect("episode" in info, "Now no episode is logged at all. Keep the monitor.")
    expect(
        np.isclose(logged := info["episode"]["r"], 20),
        f"An episode that earned 20 is logged as {logged:.1f}. Which rewards does the monitor see?",
    )
    return "The agent gets scaled rewards, and the log gets raw ones."


@exercise
def interval(answer: Callable[[VecEnv, int, int], EvalCallback]) -> str:
    """`answer(eval_env, steps, n_envs)` must evaluate every `steps` env steps."""
    for steps, n_envs in ((1000, 8), (600, 3), (500, 1)):
        every = answer(make_vec_env(Positioner), steps, n_envs).eval_freq * n_envs
        expect(
            every == steps,
            f"With {n_envs} envs it evaluates every {every:,} env steps, not {steps:,}. The callback "
            "is called once for a step of all the envs.",
        )
    expect(
        answer(make_vec_env(Positioner), 4, 8).eval_freq >= 1,
        "With fewer steps than envs, eval_freq becomes 0, which turns evaluation off.",
    )
    return "The interval no longer depends on the number of envs."


@exercise
def force(answer: Callable[[VecEnv, float], object]) -> str:
    """`answer(env, force)` must change the force that each env itself uses."""
    env = make_vec_env("CartPole-v1", 2)
    answer(env, 5)
    used = [cart.force_mag for cart in env.get_attr("unwrapped")]
    expect(
        used == [5, 5],
        f"The envs themselves have the forces {used}. Which layer did your value reach?",
    )
    return "The value reaches the env under its wrappers."
