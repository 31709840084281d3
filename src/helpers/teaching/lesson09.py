"""Lesson 09: a task that needs memory, and the checks of the exercises."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import plain
from helpers.teaching.envs.positioner import HOLDING_PPO as HOLDING_PPO
from helpers.teaching.envs.positioner import TOLERANCE, Positioner
from helpers.teaching.figures import show
from helpers.teaching.live.positioner import actuators
from helpers.teaching.live.positioner import positioner_lab as positioner_lab

BELT_STEPS = 4
EMPTY, LIGHT, HEAVY = 0.0, 200.0, 600.0  # grams

SORTER_PPO: dict[str, Any] = dict(
    n_steps=16,
    batch_size=128,
    n_epochs=4,
    learning_rate=1e-2,
    ent_coef=0.01,
    policy_kwargs=dict(lstm_hidden_size=16, net_arch=[]),
    device="cpu",
)
"""RecurrentPPO settings that learn the task in a few thousand steps with 8 envs."""


class Sorter(gym.Env[np.ndarray, Any]):
    """A parcel crosses a scale, and reaches a gate three steps later.

    The observation is (grams on the scale, steps to the gate). Only the action at the gate counts:
    it earns 1 for sending a light parcel to lane 0 or a heavy one to lane 1. By then the scale is
    empty, so a policy without memory is right half of the time.
    """

    def __init__(self) -> None:
        high = np.array([HEAVY, BELT_STEPS], np.float32)
        self.observation_space = gym.spaces.Box(np.zeros_like(high), high)
        self.action_space = gym.spaces.Discrete(2)
        self.lane, self.to_gate = 0, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Put the next parcel on the scale."""
        super().reset(seed=seed)
        self.lane, self.to_gate = int(self.np_random.integers(2)), BELT_STEPS - 1
        return np.array([(LIGHT, HEAVY)[self.lane], self.to_gate], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move the belt, or sort the parcel if it is at the gate."""
        at_gate = self.to_gate == 0
        self.to_gate = max(0, self.to_gate - 1)
        reward = float(at_gate and action == self.lane)
        return np.array([EMPTY, self.to_gate], np.float32), reward, at_gate, False, {}


def _wrapper(machine: Positioner, rng: np.random.Generator) -> Any:
    venv: Any = VecNormalize(DummyVecEnv([lambda: machine]), training=False)
    venv.obs_rms.mean, venv.obs_rms.var = rng.uniform(20, 80, 4), rng.uniform(400, 900, 4)
    return venv


@exercise
def check_formula(port: Callable[[np.ndarray, dict[str, Any]], Any]) -> str:
    """`port(obs, statistics)` must equal `normalize_obs(obs)`, whatever the settings."""
    rng = np.random.default_rng(0)
    usual, far = rng.uniform(0, 150, 4), np.array([9000, -9000, 40, 50])
    for case, reading, settings, constant in (
        ("an ordinary reading", usual, {}, False),
        ("a reading far from the mean", far, {}, False),
        ("a feature that never changed in training", usual, {}, True),
        ("a wrapper whose settings are not the defaults", far, {"clip_obs": 3.0}, False),
        ("a wrapper with another setting changed", usual, {"epsilon": 900.0}, False),
    ):
        wrapper, obs = _wrapper(Positioner(), rng), reading.astype(np.float32)
        vars(wrapper).update(settings)
        if constant:
            wrapper.obs_rms.mean[0], wrapper.obs_rms.var[0] = obs[0], 0.0
        wanted = wrapper.normalize_obs(obs)
        stats = {key: vars(wrapper)[key] for key in ("obs_rms", "ret_rms", "clip_obs", "epsilon")}
        with np.errstate(divide="ignore", invalid="ignore"):
            got = np.asarray(port(obs.copy(), stats))
        expect(got.shape == obs.shape, "Return an array of the same shape as the observation.")
        expect(
            np.allclose(got, wanted, atol=1e-5),
            f"For {case}, the wrapper gives {wanted.round(2)} and you give {got.round(2)}.",
        )
    return "It matches the wrapper on ordinary, extreme and constant features."


@exercise
def check_final_position(final_position: Callable[[Any, np.ndarray, Any], Any]) -> str:
    """`final_position(venv, obs, infos)` must give the last positions of the episode, in mm."""
    rng = np.random.default_rng(0)
    for steps in (3, 5, 8):
        machine = Positioner(max_steps=steps)
        venv = _wrapper(machine, rng)
        venv.seed(steps)
        venv.reset()
        for _ in range(steps):
            obs, _, _, infos = venv.step(rng.uniform(0.2, 1, (1, 2)))
        got = np.asarray(final_position(venv, obs, infos))
        expect(got.shape == (2,), f"Return the two positions, not shape {got.shape}.")
        expect(
            np.allclose(got, machine.history[steps], atol=1e-3),
            f"One job ended at {machine.history[steps].round(1)} mm, and you log {got.round(1)}. "
            "Which episode does your value belong to, and in which units is it?",
        )
    return "It logs where each job ended, although the machine is back at 0."


def _keep_stepping(model: PPO, wrapper: VecNormalize, job: int) -> Positioner:
    machine = Positioner(terminate=False, max_steps=None)
    obs, _ = machine.reset(seed=job)
    for _ in range(60):
        obs, *_ = machine.step(model.predict(wrapper.normalize_obs(obs), deterministic=True)[0])
    return machine


@exercise
def check_holding(model: PPO, because: str | None) -> str:
    """`model` must stay on five targets, and `because` must say why the stub's agent did not."""
    wrapper: Any = model.get_vec_normalize_env()
    expect(wrapper is not None, "Return the model as it trained, under its VecNormalize.")
    machines = [_keep_stepping(model, wrapper, job) for job in range(5)]
    errors = [np.abs(machine.position - machine.target).max() for machine in machines]
    worst = machines[np.argmax(errors)]
    result = f"On its worst of five jobs, this agent ends {max(errors):.0f} mm from its target"
    fig = actuators(result, {"Plain env, termination off": worst}, worst.target)
    show(fig, f"Two actuators' positions over time. {result}.")
    expect(
        max(errors) <= TOLERANCE,
        f"It must end within {TOLERANCE:g} mm. Which part of this job did its training cover?",
    )
    expect(
        plain(because) == "unfamiliarstates",
        "It holds. Now give the reason: which of the four did your change to its training remove?",
    )
    return "It holds, because its training now covers the steps that follow arrival."
