"""Search for the means and scales under which a frozen policy plays best.

This is an evolution strategy, guided by what the lost statistics were: an average over all of
training, from the random play at its start to the good play at its end.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from helpers.inspection.recover import Lines
from helpers.inspection.recovery_report import CLIPPED
from helpers.runtime.moments import Moments
from helpers.runtime.statistics import EPSILON
from helpers.training.recovery.trials import Guess, OutOfSteps, Trial, Trials

WATCHED_STEPS = 10_000  # for each first estimate
POPULATION, ROUNDS = 16, 6  # trials in a generation, and equal shares of the budget
NOISE = np.geomspace(0.4, 0.1, ROUNDS)  # in standard deviations
HORIZONS = np.geomspace(1 / 6, 2, ROUNDS)  # as multiples of training's longest episode
SHORTEST_HORIZON = 100  # steps
LONG_EPISODE = 1000  # for a model that stores no episodes
GOOD_PLAY_SHARE = 0.6  # of training, the rest being like random play
GAIN, NEAR = 0.05, 0.1  # as shares of a score
_WEIGHTS = np.log(POPULATION / 2 + 0.5) - np.log(np.arange(1, POPULATION // 2 + 1))  # CMA-ES's


@dataclass
class Evolution:
    """A centre that moves towards the best of the guesses drawn around it."""

    centre: Guess
    random_play: Moments
    good_play: Moments
    constrain: Callable[[Guess], Guess]
    rng: np.random.Generator
    rounds: int = 0

    @property
    def all_play(self) -> Moments:
        """What a wrapper might hold after a training run that ended at the best play so far."""
        return _blend(self.random_play, self.good_play, GOOD_PLAY_SHARE)

    def guesses(self, noise: float) -> Iterator[Guess]:
        """Pairs of guesses on opposite sides of the centre, wherever that is by then."""
        while True:
            mean, std, seen = self.centre.mean, self.centre.std, self.all_play
            unit = np.maximum(std, Guess.of(seen).std) * (seen.var > 1e-12)  # leave constants alone
            shift, stretch = self.rng.normal(size=(2, len(mean)))
            # Two moves of all features at once: towards good play's mean, and a common scale.
            shift = shift * unit + 0.75 * self.rng.normal() * (self.good_play.mean - mean)
            stretch += 0.5 * self.rng.normal()
            for size in (noise, -noise):
                yield self.constrain(Guess(mean + size * shift, std * np.exp(size * stretch)))

    def update(self, generation: list[Trial], noise: float) -> None:
        """Average the better half. A pull towards `all_play` stops what the score ignores from drifting."""
        best = sorted(generation, key=lambda trial: -trial.score)[: len(_WEIGHTS)]
        top = reduce(Moments.plus, (trial.seen for trial in best[: len(best) // 2]))
        self.good_play = _blend(self.good_play, top, 0.5)
        guesses, pull = [*(trial.guess for trial in best), Guess.of(self.all_play)], noise / 4
        weights = np.append((1 - pull) * _WEIGHTS / _WEIGHTS.sum(), pull)
        mean = weights @ [guess.mean for guess in guesses]
        std = np.exp(weights @ np.log([guess.std for guess in guesses]))
        self.centre = self.constrain(Guess(mean, std))

    def restart(self) -> None:
        """Begin again from random play, which owes nothing to how the agent has been failing."""
        self.centre = self.constrain(Guess.of(self.random_play))
        self.good_play, self.rounds = self.random_play, 0


@dataclass
class Search:
    """The whole search. Wherever it is stopped, `best` and `score` hold the best so far."""

    trials: Trials
    known: Lines
    returns: np.ndarray
    lengths: np.ndarray
    """With `returns`, the last episodes of training. A model may store none."""
    best: Guess | None = None
    score: float | None = None
    _played: dict[Guess, list[Trial]] = field(default_factory=dict)
    _most_steps: int = 0  # that one `measure` has taken

    def run(self, seed: int) -> None:
        """Estimate, evolve, and let the best guesses play off against the re-estimated one."""
        if self.known.solved.all():
            self.confirm(self.constrain(Guess(self.known.raw, self.known.std)))
            return
        steps = min(WATCHED_STEPS, self.trials.max_steps // 10)
        own_play = self.trials.watch(steps)
        estimate = Guess.of(own_play)
        self.best = estimate = self.constrain(estimate) if self.known.solved.any() else estimate
        self.compare(estimate)
        # Random actions could be illegal ones where there are masks.
        random_play = self.trials.watch(steps // 2, not self.trials.player.masked, seed)
        self.compare(self.constrain(Guess.of(random_play)))
        good_play = own_play if self.best is estimate else random_play
        rng, centre = np.random.default_rng(seed), self.constrain(self.best)
        evolution = Evolution(centre, random_play, good_play, self.constrain, rng)
        if not self.known.solved.any():  # the observations may not have been normalized at all
            self.compare(Guess(np.zeros_like(estimate.mean), np.ones_like(estimate.std)))
        self._evolve(evolution)
        for guess in dict.fromkeys([*sorted(self._played, key=self._mean)[-2:], estimate]):
            self.compare(guess)
        if self.confirm(self.best) < self._mean(estimate):
            self.best, self.score = estimate, self._mean(estimate)

    def constrain(self, guess: Guess) -> Guess:
        """Keep what is solved. Where one point is known, the scale settles the mean."""
        known = self.known
        std = np.where(known.solved, known.std, guess.std.clip(EPSILON**0.5))  # as at variance 0
        mean = np.where(known.status == CLIPPED, guess.mean, known.raw - known.seen * std)
        return Guess(mean, std)

    def compare(self, guess: Guess) -> float:
        """Add episodes to this guess's record, take the guess with the best, and give its score."""
        played = self._measure(guess)
        self._played.setdefault(guess, []).extend(played)
        self.best = max(self._played, key=self._mean)
        self.score = self._mean(self.best)
        self.trials.bar.set_postfix(best=self.score)
        return self.score

    def confirm(self, guess: Guess) -> float:
        """Settle on `guess`, and score it anew: the episodes that chose it flatter it."""
        self.best = guess
        self.score = float(np.mean([trial.score for trial in self._measure(guess)]))
        return self.score

    def _evolve(self, evolution: Evolution) -> None:
        """Run rounds until the score is near training's and has stopped rising."""
        target = self._target
        first = after = max(map(self._mean, self._played))
        for number, horizon in enumerate(self._horizons()):
            before = after
            self._round(evolution, ROUNDS - number, horizon)
            after = self.compare(evolution.centre)
            if target is None:
                continue
            stalled = after <= before + GAIN * abs(before)
            if stalled and after >= target - NEAR * abs(target):
                return
            # Stuck, as in falling cheaply, and the next round would judge guesses in the same way.
            if horizon == np.inf and after < first + NEAR * (target - first):
                evolution.restart()

    def _horizons(self) -> np.ndarray:
        """For each round, how much of an episode a guess is judged by.

        Where being alive pays, whole returns favour standing still, and the start of an episode
        favours getting going. Where all episodes are equally long, their starts save steps.
        Anywhere else, as under a penalty for falling, it is the start that favours standing still.
        """
        played = [trial for trials in self._played.values() for trial in trials]
        being_alive_pays = all(trial.first_reward > 0 for trial in played)
        equally_long = len({*self.lengths, *(trial.seen.count for trial in played)}) == 1
        if being_alive_pays or equally_long:
            return np.maximum(HORIZONS * self._longest, SHORTEST_HORIZON)
        return np.full(ROUNDS, np.inf)

    def _round(self, evolution: Evolution, rounds_left: int, horizon: float) -> None:
        """Spend this round's share of the steps, and leave some for the play-off."""
        trials, budget, noise = self.trials, self.trials.max_steps, NOISE[evolution.rounds]
        measurement = max(self._most_steps, self._episodes * self._longest)
        trials.max_steps -= min(5 * measurement, budget // 2)
        end = trials.steps + (trials.max_steps - trials.steps) / rounds_left
        stream = trials.play(evolution.guesses(noise), horizon)
        with suppress(OutOfSteps):
            while trials.steps < end:
                evolution.update(list(itertools.islice(stream, POPULATION)), noise)
        trials.max_steps = budget
        evolution.rounds += 1

    @property
    def _longest(self) -> int:
        return max(self.lengths, default=LONG_EPISODE)

    @property
    def _episodes(self) -> int:
        """For one measurement: about a sixtieth of the budget, and the same number for each env."""
        length = self.lengths.mean() if self.lengths.size else LONG_EPISODE
        wanted = np.clip(self.trials.max_steps / 60 // length, 4, 32)
        n_envs = self.trials.player.venv.num_envs
        return math.ceil(wanted / n_envs) * n_envs

    def _measure(self, guess: Guess) -> list[Trial]:
        before = self.trials.steps
        played = list(self.trials.play([guess] * self._episodes))
        self._most_steps = max(self._most_steps, self.trials.steps - before)
        return played

    def _mean(self, guess: Guess) -> float:
        return float(np.mean([trial.score for trial in self._played[guess]]))

    @property
    def _target(self) -> float | None:
        """Training's score. Where exploring made the agent fall, its longest episodes' is higher."""
        if not self.returns.size:
            return None
        longest = self.returns[self.lengths == self._longest]
        return float(max(self.returns.mean(), longest.mean()))


def _blend(first: Moments, second: Moments, share: float) -> Moments:
    """The moments of a mixture, of which `second` makes up `share`."""
    return replace(first, count=1 - share).plus(replace(second, count=share))
