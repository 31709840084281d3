"""A simulated machine whose `reset` moves it: two actuators that drive home before each job."""

from typing import Any

import gymnasium as gym
import numpy as np

TRAVEL = 200.0  # mm
SPEED = 10.0  # mm in one tick, at full command
HOMING_SPEED = 25.0  # mm in one tick
TOLERANCE = 6.0  # mm

POSITIONER_PPO: dict[str, Any] = dict(
    n_steps=16,
    batch_size=128,
    n_epochs=6,
    gamma=0.0,
    learning_rate=1e-2,
    policy_kwargs=dict(net_arch=[32], log_std_init=-0.7),
    device="cpu",
)
"""PPO settings that learn the job in a few thousand steps with 8 envs.

`gamma` is 0 because the move that gains most now is also the best in the long run.
"""

HOLDING_PPO: dict[str, Any] = POSITIONER_PPO | dict(
    n_steps=40, batch_size=320, n_epochs=8, policy_kwargs=dict(net_arch=[32])
)
"""PPO settings that also learn to stay on the target, in 12,800 steps with `terminate=False`."""


class Positioner(gym.Env[np.ndarray, np.ndarray]):
    """Drive two actuators from home, at 0 mm, to within 6 mm of a target.

    The observation is both positions, then both distances to go, in mm. The action is both speeds,
    from -1 to 1. The reward is how many mm closer the actuators came, on average.
    `info["arrived"]` says whether the job is done. `history` holds the positions at every tick,
    and `homing_ticks` the ticks at which `reset` was moving the actuators.

    :param terminate: whether arriving ends the episode.
    :param max_steps: the step at which an episode is truncated, or `None` for no limit.
    """

    def __init__(self, terminate: bool = True, max_steps: int | None = 40) -> None:
        self.terminate, self.max_steps = terminate, max_steps
        self.observation_space = gym.spaces.Box(-TRAVEL, TRAVEL, (4,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.position, self.target = np.zeros(2), np.zeros(2)
        self.history = [self.position]
        self.homing_ticks: list[int] = []
        self.steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Drive home, and take the next job."""
        super().reset(seed=seed)
        self.drive_home()
        self.target = self.np_random.uniform([110, 40], [160, 90])
        self.steps = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move for one tick."""
        before = np.abs(self.target - self.position)
        self._move(SPEED * np.clip(action, -1, 1))
        self.steps += 1
        distance = np.abs(self.target - self.position)
        arrived = bool(distance.max() <= TOLERANCE)
        truncated = self.max_steps is not None and self.steps >= self.max_steps
        reward = float(np.mean(before - distance))
        return self._observe(), reward, arrived and self.terminate, truncated, {"arrived": arrived}

    def drive_home(self) -> None:
        """Move both actuators back to 0 mm."""
        while self.position.any():
            self.homing_ticks.append(len(self.history))
            self._move(-HOMING_SPEED)

    def wait_until(self, tick: int) -> None:
        """Let time pass with no command. The actuators hold their positions."""
        while len(self.history) <= tick:
            self._move(0.0)

    def _move(self, distance: Any) -> None:
        self.position = np.clip(self.position + distance, 0, TRAVEL)
        self.history.append(self.position)

    def _observe(self) -> np.ndarray:
        return np.concatenate([self.position, self.target - self.position]).astype(np.float32)
