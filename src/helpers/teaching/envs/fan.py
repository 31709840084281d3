"""Three machines' temperature logs, and an env that replays one of them."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

MACHINES = {"cool": (30.0, 2.0), "warm": (60.0, 3.0), "hot": (90.0, 4.0)}
"""The mean and standard deviation of each machine's temperature, in °C."""
LIMIT = 60.0  # °C
TASKS = ("relative", "absolute")
EPISODE_STEPS = 32


@dataclass(frozen=True, eq=False)
class Log:
    """One machine's dataset."""

    name: str
    readings: np.ndarray  # (rows, 1), in °C
    answers: np.ndarray  # (rows,): whether the fan should be on


def make_logs(task: str, seed: int, rows: int = 2000) -> list[Log]:
    """A log for each machine. The readings depend on the seed alone, and the answers on the task.

    :param task: `"relative"` wants the fan on when a machine is above its own usual temperature,
        and `"absolute"` when it is above 60 °C.
    """
    if task not in TASKS:
        raise ValueError(f"task must be one of {TASKS}, not {task!r}.")
    rng, logs = np.random.default_rng(seed), []
    for name, (usual, spread) in MACHINES.items():
        readings = rng.normal(usual, spread, (rows, 1)).astype(np.float32)
        logs.append(Log(name, readings, readings[:, 0] > (usual if task == "relative" else LIMIT)))
    return logs


class Fan(gym.Env[np.ndarray, Any]):
    """Show random rows of a log. Switching the fan off (0) or on (1) as the log says earns 1."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.row, self.steps = 0, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode of 32 readings."""
        super().reset(seed=seed)
        self.steps = 0
        return self._next_reading(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Score the action, and show another row."""
        reward = float(action == self.log.answers[self.row])
        self.steps += 1
        return self._next_reading(), reward, False, self.steps >= EPISODE_STEPS, {}

    def _next_reading(self) -> np.ndarray:
        self.row = int(self.np_random.integers(len(self.log.readings)))
        return np.array(self.log.readings[self.row], np.float32)
