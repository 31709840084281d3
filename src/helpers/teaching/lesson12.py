"""Lesson 12: the clinic's cases, and their checks. Reading this file gives away the answers."""

import tempfile
from collections.abc import Callable
from html import escape
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from helpers.runtime.findings import Report
from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import plain
from helpers.teaching.envs.cartpole import CARTPOLE_PPO as CARTPOLE_PPO
from helpers.teaching.envs.cartpole import Sensors, millimetre_cartpole
from helpers.teaching.envs.fan import Fan, make_logs
from helpers.teaching.figures import show_html

PUSH, PULL = 0, 1
JAM_CHANCE = 0.1
SHIFT_STEPS = 100
FIRST_STEPS, MORE_STEPS, STOPPED_AT = 2000, 100_000, 4000
EXPLORATION_FRACTION = 0.1  # DQN's default
COLUMNS = ("total_timesteps", "ep_rew_mean", "loss", "learning_rate", "exploration_rate")


class _ReversedMotor(gym.ActionWrapper[Any, Any, Any]):
    def action(self, action: Any) -> int:
        """Push the other way."""
        return 1 - int(action)


def cartpole_rig() -> gym.Env[Any, Any]:
    """The millimetre CartPole, with its angles in degrees and its motor wired in reverse."""
    degrees = np.array([1, 1, 180 / np.pi, 180 / np.pi], np.float32)
    return _ReversedMotor(Sensors(millimetre_cartpole(), degrees, 0))


class Feeder(gym.Env[np.ndarray, Any]):
    """Feed as many parts as you can in 100 steps.

    `PUSH` feeds a part and earns 1, but sometimes jams the feeder, which then feeds nothing until a
    `PULL`. The observation is the number of parts so far. It does not show a jam, so a policy
    without memory must pull now and then at random.
    """

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, SHIFT_STEPS, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.parts, self.steps, self.jammed = 0, 0, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start a shift with the feeder clear."""
        super().reset(seed=seed)
        self.parts, self.steps, self.jammed = 0, 0, False
        return np.zeros(1, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Push a part through, or pull back."""
        fed = bool(action == PUSH) and not self.jammed
        if fed:
            self.parts += 1
            self.jammed = self.np_random.random() < JAM_CHANCE
        elif action == PULL:
            self.jammed = False
        self.steps += 1
        return np.array([self.parts], np.float32), float(fed), False, self.steps >= SHIFT_STEPS, {}


class _Rows(KVWriter):
    """Keeps each dump of the log, with the part of each key that SB3 prints in its table."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        """Keep one dump."""
        row = {key.partition("/")[2]: value for key, value in key_values.items()}
        self.rows.append({column: row[column] for column in COLUMNS})


def continued_run(seed: int) -> list[dict[str, Any]]:
    """SB3's log of a DQN that trains briefly, is told to go on for far longer, and is stopped."""
    env = VecNormalize(make_vec_env(lambda: Fan(make_logs("relative", seed)[0])), norm_reward=False)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=1e-2,
        gamma=0.0,  # an action changes only its own reward
        train_freq=16,
        buffer_size=STOPPED_AT,
        exploration_fraction=EXPLORATION_FRACTION,
        stats_window_size=10,
        policy_kwargs={"net_arch": [16]},
        seed=seed,
        device="cpu",
    )
    log = _Rows()
    model.set_logger(Logger(None, [log]))
    model.learn(FIRST_STEPS, log_interval=10)
    give_up = ConvertCallback(lambda _locals, _globals: model.num_timesteps < STOPPED_AT)
    model.learn(MORE_STEPS, give_up, log_interval=10, reset_num_timesteps=False)
    return log.rows


def second_opinion(report: Report) -> None:
    """Display a report's errors and warnings, folded, so that Run All gives nothing away."""
    messages = [finding.message for finding in report.problems]
    items = "".join(f"<li>{escape(message)}</li>" for message in messages)
    html = f"<details><summary>What <code>diagnose</code> says</summary><ul>{items}</ul></details>"
    show_html(html, "\n".join(messages))


def _expect_same_steps(env: Any, solution: VecEnv) -> None:
    """End the check unless `env` gives what `solution` does, for the same seed and actions."""
    expect(isinstance(env, VecEnv), f"Return the env, not {type(env).__name__}.")
    shape, wanted = env.observation_space.shape, solution.observation_space.shape
    expect(shape == wanted, f"Observations have the shape {shape}, and should have {wanted}.")
    for each in (env, solution):
        each.seed(0)
        each.reset()
    solution.action_space.seed(0)
    for _ in range(10):
        actions = np.array([solution.action_space.sample() for _ in range(solution.num_envs)])
        (obs, rewards, *_), (right_obs, right_rewards, *_) = (
            env.step(actions),
            solution.step(actions),
        )
        expect(
            np.allclose(obs, np.asarray(right_obs)),
            "The policy gets other inputs than it should. Which statistics does the env have, and "
            "should they be updating?",
        )
        expect(np.allclose(rewards, right_rewards), "The env no longer gives raw rewards.")


@exercise
def check_demo(answer: Callable[[VecEnv, str, str], tuple[Any, VecEnv]]) -> str:
    """`answer(bare_env, model_path, stats_path)` must give the saved agent and its frozen env."""
    rng = np.random.default_rng(0)
    source: Any = VecNormalize(make_vec_env(millimetre_cartpole, 8))
    source.obs_rms.update(rng.normal([2400, 0, 0, 0], [200, 300, 0.1, 0.5], (100, 4)))
    source.ret_rms.update(rng.normal(0, 20, 100))
    saved = PPO("MlpPolicy", source, seed=1001, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        paths = f"{folder}/agent.zip", f"{folder}/stats.pkl"
        saved.save(paths[0])
        source.save(paths[1])
        pair = answer(make_vec_env(millimetre_cartpole, 8), *paths)
    expect(
        isinstance(pair, tuple | list) and len(pair) == 2 and hasattr(pair[0], "predict"),
        "Return the model and the env, in that order.",
    )
    inputs = rng.normal(size=(200, 4)).astype(np.float32)
    got, wanted = (each.predict(inputs, deterministic=True)[0] for each in (pair[0], saved))
    expect(np.array_equal(got, wanted), "Given the same inputs, it acts unlike the saved agent.")
    source.training = source.norm_reward = False
    _expect_same_steps(pair[1], source)
    return "It plays as the saved agent does."


@exercise
def check_dashboard(answer: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]) -> str:
    """`answer(env)` must name each reading rightly, and end with the env's own observation."""
    env, wanted = answer(millimetre_cartpole()), millimetre_cartpole().reset(seed=0)[0]
    expect(isinstance(env, gym.Env), f"Return the env, not {type(env).__name__}.")
    got, layer = env.reset(seed=0)[0], env
    expect(
        np.shape(got) == wanted.shape and np.allclose(got, wanted),
        "The agent does not get the observations that it got without the dashboard.",
    )
    while not isinstance(layer.observation_space, gym.spaces.Dict):
        expect(isinstance(layer, gym.Wrapper), "The dashboard still needs its named readings.")
        layer = vars(layer)["env"]
    named = layer.reset(seed=0)[0]
    for name, value in zip(("position", "speed", "angle", "velocity"), wanted, strict=True):
        expect(
            any(name in plain(key) and np.allclose(named[key], value) for key in named),
            f"The agent is happy, but the dashboard does not show the {name} under its name.",
        )
    return "The dashboard has its names, and the agent has its array."


@exercise
def check_rig(to_agent: Callable[[np.ndarray], Any], to_rig: Callable[[int], Any]) -> str:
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


@exercise
def check_score(answer: Callable[[PPO, VecEnv], Any]) -> str:
    """`answer(model, env)` must return the mean return of the model as it acted in training."""
    for pushes in (0.8, 0.2):
        model = PPO("MlpPolicy", make_vec_env(Feeder), seed=0, device="cpu").learn(0)
        head: Any = model.policy.action_net
        head.weight.data.zero_()
        head.bias.data = torch.tensor([pushes, 1 - pushes]).log()
        wanted: Any = evaluate_policy(model, make_vec_env(Feeder, 16, 0), 32, deterministic=False)[
            0
        ]
        score = answer(model, make_vec_env(Feeder, seed=0))
        expect(score is not None and np.size(score) == 1, "Return one number: the mean return.")
        expect(
            np.isclose(score, wanted, rtol=0.25),  # an answer may play other episodes, and few
            f"For an agent that earned about {wanted:.0f} in training, you report "
            f"{np.mean(score):.0f}. Does it choose its actions as it did then?",
        )
    return "That is the agent that the training log described."


@exercise
def check_log(column: str, recovers_at: float) -> str:
    """The column that explains the drop in `continued_run`, and the step at which it is over."""
    meant = [name for name in COLUMNS if plain(column).endswith(plain(name))]
    expect(meant, f"The log has no such column. Choose one of: {', '.join(COLUMNS)}.")
    expect(
        meant == ["exploration_rate"],
        "That column is not the cause. Which change alone would lower the return this much?",
    )
    step = float(str(recovers_at).replace(",", ""))
    wanted = EXPLORATION_FRACTION * (FIRST_STEPS + MORE_STEPS)
    expect(
        np.isclose(step, wanted, rtol=0.1),  # it is estimated from a log of rounded numbers
        "That is the cause, but not the step. How fast does it change, and where must it get to?",
    )
    return f"Nothing was lost, and the run would have recovered by itself, at step {wanted:,.0f}."


@exercise
def check_for_sac(answer: Callable[[VecEnv], VecEnv]) -> str:
    """`answer(bare_env)` must stack three frames, normalize, and work with a replay buffer."""
    try:
        SAC("MlpPolicy", answer(make_vec_env("Pendulum-v1")), buffer_size=10, device="cpu").learn(3)
    except ValueError as error:
        expect(False, f"SAC still crashes: {error}")
    stacked = VecFrameStack(make_vec_env("Pendulum-v1"), 3)
    solution = VecNormalize(stacked, norm_reward=False, clip_obs=5.0)
    _expect_same_steps(answer(make_vec_env("Pendulum-v1")), solution)
    return "The buffer and the policy now agree on the shape."
