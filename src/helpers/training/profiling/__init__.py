"""Where does the time of `model.learn` go?"""

import math
import textwrap
from dataclasses import dataclass
from time import perf_counter

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from helpers.training.profiling.remedies import remedies_for
from helpers.training.profiling.stopwatch import timing
from helpers.training.sb3.copies import scratch_copy
from helpers.training.sb3.stack import describe


@dataclass(frozen=True, repr=False)
class Profile:
    """The wall time of a stretch of training, by part. It prints as a table."""

    title: str
    steps: int
    """Env steps that were timed, over all envs."""
    seconds: dict[str, float]
    """Env steps, resets, policy inference, gradient updates and the rest."""
    warmup_steps: int = 0
    """Steps still to come before an off-policy model starts to learn."""
    remedies: tuple[str, ...] = ()
    """What to try against the `bottleneck`, with the largest likely gain first."""

    @property
    def shares(self) -> dict[str, float]:
        """Each part's share of the wall time, from 0 to 1."""
        total = sum(self.seconds.values())
        return {part: spent / total for part, spent in self.seconds.items()}

    @property
    def bottleneck(self) -> str:
        """The part that took the most time."""
        return max(self.seconds, key=self.seconds.__getitem__)

    @property
    def max_speedup(self) -> float:
        """The most that faster envs could gain: the speed-up if they took no time."""
        return self.speedup(math.inf)

    def speedup(self, env_factor: float) -> float:
        """Amdahl's law: the overall speed-up if steps and resets ran `env_factor` times as fast."""
        if not env_factor > 0:
            raise ValueError(f"env_factor must be positive, not {env_factor}.")
        share = self.shares["env steps"] + self.shares["resets"]
        return 1 / (1 - share + share / env_factor)

    def project(self, total_timesteps: int) -> float:
        """Seconds that `model.learn(total_timesteps)` would take, without callbacks."""
        if not total_timesteps >= 0:
            raise ValueError(f"total_timesteps must not be negative, not {total_timesteps}.")
        learning = self.seconds["policy inference"] + self.seconds["gradient updates"]
        skipped = min(self.warmup_steps, total_timesteps) * learning
        return (total_timesteps * sum(self.seconds.values()) - skipped) / self.steps

    def __repr__(self) -> str:
        lines = [f"{self.title}: {self.steps:,} steps in {sum(self.seconds.values()):.1f} s"]
        for part, share in self.shares.items():
            bar = "#" * round(30 * share)
            lines.append(f"  {part:<17}{self.seconds[part]:7.2f} s {share:4.0%} {bar}".rstrip())
        lines += [
            f"Envs that took no time would make training {self.max_speedup:.2f} times as fast.",
            f"A million steps would take about {self.project(10**6) / 60:,.1f} minutes.",
            f"The largest part is {self.bottleneck}."
            + (" To shorten it:" if self.remedies else ""),
        ]
        for remedy in self.remedies:
            lines.append(textwrap.fill(remedy, 80, initial_indent="  - ", subsequent_indent="    "))
        return "\n".join(lines)


def profile_training(model: BaseAlgorithm, *, seconds: float = 10.0) -> Profile:
    """Train a copy of `model` for a moment, and report where the wall time went and what to try.

    The weights, optimizer, replay buffer, statistics and random generators stay as they were.
    So do the envs of a `DummyVecEnv`, if they can be copied. Other envs are stepped for real,
    and then start new episodes.

    :param model: any SB3 or sb3-contrib model that has an env and learns by gradient updates.
    :param seconds: how long to measure. Only whole rounds of rollout and update count, so one
        long round runs past it.
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"profile_training needs an SB3 model, not {type(model).__name__}.")
    if model.env is None:
        raise ValueError("The model has no env to time. Load it with one: load(path, env=venv).")
    if not hasattr(model, "train"):
        raise ValueError(f"{type(model).__name__} makes no gradient updates, so it has no split.")
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a positive number, not {seconds}.")

    deadline, to_come = perf_counter() + seconds, 0
    with scratch_copy(model) as twin:
        twin.set_logger(Logger(None, []))
        if isinstance(twin, OffPolicyAlgorithm):
            to_come = max(0, twin.learning_starts - model.num_timesteps)
            if not isinstance(twin.replay_buffer, HerReplayBuffer):  # HER needs a whole episode
                twin.learning_starts = min(twin.learning_starts, 100)
        twin.learn(getattr(twin, "learning_starts", 0))
        steps, spent = _time_rounds(twin, until=0)  # slow, while torch sets itself up
        if perf_counter() < deadline:
            steps, spent = _time_rounds(twin, until=deadline)
    title = f"{type(model).__name__} on {model.n_envs} × {describe(model.env)}"
    remedies = remedies_for(model, max(spent, key=spent.__getitem__))
    return Profile(title, steps, spent, to_come, remedies)


def _time_rounds(model: BaseAlgorithm, until: float) -> tuple[int, dict[str, float]]:
    """Train for whole rounds of rollout and update, one at least. Return the steps and seconds."""
    first, steps = model.num_timesteps, 0
    with timing(model) as spent:
        while not steps or perf_counter() < until:
            model.learn(1 + steps // 20, reset_num_timesteps=False)
            steps = model.num_timesteps - first
    return steps, spent
