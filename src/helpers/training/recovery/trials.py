"""Play episodes side by side, each under statistics of its own, within a budget of env steps."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from helpers.inspection.recovery_report import Layout
from helpers.runtime.moments import Moments
from helpers.runtime.statistics import EPSILON
from helpers.training.sb3.playing import Player


class OutOfSteps(Exception):
    """Another step would go over the budget."""


@dataclass(frozen=True, eq=False)
class Guess:
    """A mean and a standard deviation for each feature, both of shape (features,)."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(cls, seen: Moments) -> "Guess":
        """What a VecNormalize would use after these observations."""
        return cls(seen.mean, np.sqrt(seen.var + EPSILON))


@dataclass(frozen=True, eq=False)
class Trial:
    """One episode, or the start of one, played under one guess."""

    guess: Guess
    score: float
    first_reward: float
    seen: Moments
    """Of its raw observations. The count is its length."""


@dataclass
class Trials:
    """Steps the player's env, and raises `OutOfSteps` in place of passing `max_steps`."""

    player: Player
    layout: Layout
    clip_obs: float
    deterministic: bool
    max_steps: int
    bar: "tqdm[Any]"
    steps: int = 0

    def play(self, guesses: Iterable[Guess], horizon: float = np.inf) -> Iterator[Trial]:
        """Yield a trial of each guess as it ends. An env that is free takes the next guess.

        :param horizon: the step by which a reward's weight has fallen from 1 to 0. The trials end
            once all are this long, since a VecEnv resets all its envs or none.
        """
        waiting, n_envs = iter(guesses), self.player.venv.num_envs
        obs, state = self.player.venv.reset(), None
        mean, std = np.zeros_like(self._raw(obs)), np.ones_like(self._raw(obs))
        playing: list[Guess | None] = [None] * n_envs
        rows: list[list[np.ndarray]] = [[] for _ in range(n_envs)]
        scores, firsts, starts = np.zeros(n_envs), np.zeros(n_envs), np.ones(n_envs, dtype=bool)
        while True:
            for i in np.flatnonzero(starts):
                playing[i] = guess = next(waiting, None)
                rows[i], scores[i] = [], 0
                if guess is not None:
                    mean[i], std[i] = guess.mean, guess.std
            if not any(playing):
                return
            raw = self._raw(obs)
            for history, row in zip(rows, raw, strict=True):
                history.append(row)
            actions, state = self._act(obs, (raw - mean) / std, state, starts)
            obs, rewards, starts = self._step(actions)
            ages = np.array([len(history) for history in rows])
            firsts = np.where(ages == 1, rewards, firsts)
            scores += rewards * np.maximum(1 - ages / horizon, 0)
            if ages.min() >= horizon:
                obs, starts = self.player.venv.reset(), np.ones(n_envs, dtype=bool)
            for i in np.flatnonzero(starts):
                if (guess := playing[i]) is not None:
                    yield Trial(guess, float(scores[i]), firsts[i], _moments(np.array(rows[i])))

    def watch(self, steps: int, randomly: bool = False, seed: int = 0) -> Moments:
        """The moments of `steps` observations, as the model plays under a new, updating wrapper.

        :param randomly: take random actions instead.
        """
        space = deepcopy(self.player.venv.action_space)
        space.seed(seed)
        obs, state = self.player.venv.reset(), None
        seen, starts = _moments(self._raw(obs)), np.ones(self.player.venv.num_envs, dtype=bool)
        while seen.count < steps:
            if randomly:
                actions = np.array([space.sample() for _ in starts])
            else:
                scaled = (self._raw(obs) - seen.mean) / Guess.of(seen).std
                actions, state = self._act(obs, scaled, state, starts)
            obs, _, starts = self._step(actions)
            seen = seen.plus(_moments(self._raw(obs)))
        return seen

    def _raw(self, obs: Any) -> np.ndarray:
        raw = self.layout.join(obs).astype(np.float64)
        if not np.isfinite(raw).all():
            raise ValueError(f"The env's observation at step {self.steps} is not finite.")
        return raw

    def _act(self, obs: Any, scaled: np.ndarray, state: Any, starts: np.ndarray) -> tuple[Any, Any]:
        parts = self.layout.split(scaled.clip(-self.clip_obs, self.clip_obs).astype(np.float32))
        inputs = parts[None] if None in parts else obs | parts
        return self.player.predict(inputs, state, starts, self.deterministic)

    def _step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        if self.steps + len(actions) > self.max_steps:
            raise OutOfSteps
        self.steps += len(actions)
        self.bar.update(len(actions))
        return self.player.venv.step(actions)[:3]


def _moments(rows: np.ndarray) -> Moments:
    return Moments(rows.mean(axis=0), rows.var(axis=0), len(rows))
