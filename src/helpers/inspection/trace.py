"""What training left in a model, whether it is live or in a zip."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from helpers.inspection.statistics import Batch, Statistics, as_batch
from helpers.runtime import staleness
from helpers.runtime.model_zip import ModelZip, statistics_fields, subclass_in
from helpers.runtime.spaces import Space, describe_space
from helpers.runtime.staleness import number

_SPACES = ("observation_space", "action_space")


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
    def of(cls, model: Any, path: Path | None = None) -> "Trace":
        """The trace of a live model, or of a `ModelZip` that was read from `path`."""
        get: staleness.Get
        if isinstance(model, ModelZip):
            get, found = model.value, model.statistics
            observations, actions = map(model.space, _SPACES)
        else:
            get = vars(model).get
            found = statistics_fields(get("statistics"))
            observations, actions = (describe_space(get(name)) for name in _SPACES)
        inside = stale = None
        if found:
            inside = Statistics(**found, subclass=subclass_in(staleness.record_of(get)), path=path)
            stale = staleness.why_stale(get, found)
        raw, seen = as_batch(get("_last_original_obs")), as_batch(get("_last_obs"))
        return cls(get, raw, seen, observations, actions, inside, stale)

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
