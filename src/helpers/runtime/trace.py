"""What training left in a model, whether it is live or in a zip."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from helpers.runtime import staleness, stats_format
from helpers.runtime.files import StrPath, as_path, explaining, read_limited
from helpers.runtime.model_zip import ModelZip
from helpers.runtime.spaces import Space, describe_space
from helpers.runtime.staleness import number
from helpers.runtime.statistics import SPACES, Batch, Statistics, as_batch, from_attributes

SAME_INPUT = 1e-4  # in standard deviations; float32 rounding stays well below it


@dataclass(frozen=True, eq=False)
class Trace:
    """A model's evidence on its statistics."""

    get: staleness.Get
    """Gives any attribute of the model by name, or `None`."""
    raw: Batch
    """On-policy: raw observations from a reset under VecNormalize. Off-policy: the latest."""
    seen: Batch
    """The policy's latest input. Loading a model onto an env erases it."""
    observation_space: Space | None
    action_space: Space | None
    inside: Statistics | None
    """The model's attribute `statistics`."""
    stale: str | None
    """Why `inside` fell behind the model, if it did."""

    @classmethod
    def of(cls, model: Any) -> "Trace":
        """The trace of a live model, or of a `ModelZip`."""
        is_zip = isinstance(model, ModelZip)
        get, path = (model.value, model.path) if is_zip else (vars(model).get, None)
        observations, actions = (
            model.space(name) if is_zip else describe_space(get(name)) for name in SPACES
        )
        with explaining(f"Cannot read model.statistics or the last input of {path or 'the model'}"):
            held, inside, stale = get("statistics"), None, None
            if isinstance(held, dict) and "ret_rms" in held:  # and not somebody else's attribute
                inside = replace(from_attributes(held, _recorded_subclass(get)), path=path)
                stale = staleness.why_stale(get, inside)
            raw, seen = as_batch(get("_last_original_obs")), as_batch(get("_last_obs"))
        return cls(get, raw, seen, observations, actions, inside, stale)

    @cached_property
    def objection(self) -> str | None:
        """Why `inside` must not be used, if anything in the model speaks against it."""
        stats = self.inside
        if self.stale:
            return f"The statistics inside the model are stale: {self.stale}."
        if not stats or not stats.norm_obs or staleness.is_as_stamped(self.get):
            return None
        if stats.untouched and not self.steps:
            return "The statistics inside the model are untrained, as after set_parameters."
        at_its_step = self.at_rest and abs(stats.returns.count - self.steps) < 0.5
        # Frozen ones hold at every step. Under a normalizer in the env, the model kept nothing raw.
        wrappers = staleness.record_of(self.get).get("wrappers", [])
        is_in_env = any("inside" in step for step in wrappers) or self.has_bounds_of(stats)
        is_frozen = not stats.training and not is_in_env
        gap = stats.gap(self.raw, self.seen) if self.off_policy and not stats.subclass else None
        if gap and (at_its_step or is_frozen) and not self.is_reproduced_by(stats):
            return (
                "The statistics inside the model do not reproduce its last input. Either they are "
                "stale, or its VecNormalize had other settings or a formula of its own."
            )
        return None

    def has_bounds_of(self, stats: Statistics) -> bool:
        """Whether the model's space is that of `FrozenNormalize`, which hides an env's raw values."""
        boxes = parts_of(self.observation_space)
        return bool(stats.moments) and all(
            key in boxes and np.allclose([-boxes[key].low, boxes[key].high], stats.clip_obs)
            for key in stats.moments
        )

    def is_reproduced_by(self, stats: Statistics) -> bool:
        """Whether `stats` turn a raw observation of the run into the model's last input."""
        if not stats.norm_obs:
            keys = stats.latest.keys() & self.seen.keys()
            return bool(keys) and all(np.array_equal(stats.latest[k], self.seen[k]) for k in keys)
        gaps = [stats.gap(stats.latest, self.seen)]
        if self.off_policy:  # it keeps its last observation raw as well
            gaps += [each.gap(self.raw, self.seen) for each in (stats, stats.one_step_earlier())]
        return not stats.untouched and any(gap is not None and gap < SAME_INPUT for gap in gaps)

    @property
    def steps(self) -> int:
        """The model's count of steps, which `learn` resets by default."""
        return int(number(self.get("num_timesteps")))

    @property
    def n_envs(self) -> int:
        """How many envs it trained on. Loading onto an env changes the attribute of that name."""
        return max(map(len, self.raw.values()), default=max(1, int(number(self.get("n_envs")))))

    @property
    def on_policy(self) -> bool:
        """Whether it is of PPO's kind. ARS is of neither kind."""
        return self.get("gae_lambda") is not None

    @property
    def off_policy(self) -> bool:
        """Whether it is of SAC's and DQN's kind."""
        return self.get("learning_starts") is not None

    @property
    def at_rest(self) -> bool:
        """Whether `learn` had finished. Inside a callback, `seen` is a step behind the env."""
        return staleness.at_rest(self.get)

    @property
    def single_run(self) -> bool:
        """Whether `steps` is known to cover all its training."""
        rounds = math.ceil(self.steps / (max(1, number(self.get("n_steps"))) * self.n_envs))
        few_updates = number(self.get("_n_updates")) <= rounds * number(self.get("n_epochs"), 1)
        return self.on_policy and self.get("target_kl") is None and few_updates


def parts_of(space: Space | None) -> dict[str | None, Space]:
    """The Box spaces in `space`, by Dict key or under `None`."""
    parts = space.by_key.items() if space else ()
    return {key: part for key, part in parts if part.kind == "Box"}


def read_statistics(path: StrPath, data: bytes | None = None, current: bool = False) -> Statistics:
    """The statistics in a `.pkl`, a `.json` or a model zip, whose content may be at hand as `data`.

    :param current: refuse those inside a zip if the model speaks against them.
    """
    data = read_limited(path, any_zip=True) if data is None else data
    trace = Trace.of(ModelZip.read(path, data)) if data.startswith(b"PK") else None
    with explaining(f"Cannot read statistics from {path}"):
        if not trace:
            return replace(stats_format.decode(data), path=as_path(path))
        if not trace.inside:
            raise ValueError(
                "it is a model zip with no statistics inside. Look for vecnormalize.pkl or "
                "vec_normalize.pkl beside it"
            )
    if current and trace.objection:
        raise ValueError(f"{trace.objection} Use the file that was saved with {path}.")
    return trace.inside


def _recorded_subclass(get: staleness.Get) -> str:
    """The subclass of `VecNormalize`, with a formula of its own, among the recorded wrappers."""
    steps = staleness.record_of(get).get("wrappers", [])
    return next((str(s["subclass"]) for s in steps if s.get("subclass") and "custom" in s), "")
