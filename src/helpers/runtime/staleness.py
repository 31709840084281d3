"""Did a model train on without these statistics? This is the package's one rule for that.

`ret_rms` counts every step that its wrapper saw, and no reset. So statistics are stale when that
count is below the steps that the model must have trained for. `get` gives a model's attribute by
name, or `None`, whether the model is live or in a zip.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from helpers.runtime.files import check_format
from helpers.runtime.statistics import Statistics

Get = Callable[[str], Any]
RECORD, FORMAT, VERSION = "vecenv_book", "vecenv-book/model", 1


def number(value: Any, default: float = 0) -> float:
    """`value` if it is an ordinary number. A file can hold anything in its place."""
    is_real = isinstance(value, int | float | np.number) and -1e18 < value < 1e18
    return float(value) if is_real else default


def record_of(get: Get) -> dict[str, Any]:
    """What the package noted in the model. Empty for a model that it never saved."""
    record: dict[str, Any] | None = get(RECORD)
    if record is not None:
        check_format(record, FORMAT, VERSION)
    return record or {}


def at_rest(get: Get) -> bool:
    """Whether the model has taken no step since its last rollout ended, unlike in a callback."""
    left = 1 - number(get("num_timesteps")) / max(1, number(get("_total_timesteps")))
    return abs(number(get("_current_progress_remaining"), math.inf) - left) < 1e-12


def stamp(get: Get, returns_count: float) -> dict[str, float]:
    """For the record: the moment at which the model's statistics, or their absence, were right."""
    steps, updates = number(get("num_timesteps")), number(get("_n_updates"))
    if not at_rest(get):  # the steps for the coming round of updates may all have been taken
        updates += number(get("n_epochs"), 1)
    return {"steps": steps, "updates": updates, "count": float(returns_count)}


def is_as_stamped(get: Get) -> bool:
    """Whether the package saved or loaded the model, and it has not trained since."""
    then = record_of(get).get("stamp")
    return isinstance(then, dict) and then == stamp(get, number(then.get("count")))


def why_stale(get: Get, stats: Statistics) -> str | None:
    """The evidence that statistics fell behind the model, or `None` if they are current."""
    if not stats.training:  # frozen on purpose
        return None
    stamped = record_of(get).get("stamp")
    then = stamped if isinstance(stamped, dict) else {}
    why = _why_stale_since(then, get, stats)
    # Statistics with another count may have replaced the stamped ones, and have seen every step.
    if why and stats.returns.count != then.get("count") and not _why_stale_since({}, get, stats):
        return None
    return why


def _why_stale_since(then: dict[str, Any], get: Get, stats: Statistics) -> str | None:
    steps, updates, count = (number(then.get(name)) for name in ("steps", "updates", "count"))
    seen = stats.returns.count
    if seen < count:  # a count never falls, so the stamp was about other statistics
        steps = updates = count = 0
    observed = stats.observed or seen
    n_envs = max(1, round(number(get("n_envs"))))
    steps_since = number(get("num_timesteps")) - steps
    if get("n_delta") is not None:
        # ARS counts a step once for each env, and its workers pool only the observations.
        seen, steps_since = max(seen, observed), steps_since / n_envs

    # Each reset counts one observation for each env, so a remainder shows a run with fewer envs.
    n_envs = round(number(observed - seen)) % n_envs or n_envs
    trained = max(
        steps_since,
        _steps_behind(get, number(get("_n_updates")) - updates, n_envs, from_start=not updates),
    )
    if seen - count > trained - 0.5:
        return None
    since = " since the package last saved or loaded it" if steps else ""
    return (
        f"the model has trained for at least {trained:,.0f} steps{since}, and they have seen "
        f"{max(0, seen - count):,.0f} of them"
    )


def _steps_behind(get: Get, updates: float, n_envs: int, from_start: bool) -> float:
    """The fewest env steps that lead to so many updates. `learn` resets steps, but never updates."""
    if get("n_steps") is not None and get("gae_lambda") is not None:
        rollouts = math.ceil(updates / max(1, number(get("n_epochs"))))
        return rollouts * number(get("n_steps")) * n_envs
    interval = get("train_freq")  # live, a named tuple; in a zip, the record of one
    interval = getattr(interval, "args", interval)
    if not (updates > 0 and isinstance(interval, tuple) and len(interval) == 2):
        return 0
    frequency, unit = interval
    if getattr(unit, "value", None) != "step" and getattr(unit, "args", None) != ("step",):
        return 0
    per_round = number(frequency) * n_envs
    gradient_steps = number(get("gradient_steps"))
    rounds = updates / max(1, per_round if gradient_steps < 0 else gradient_steps)
    warm_up = min(number(get("learning_starts")), number(get("num_timesteps"))) if from_start else 0
    return warm_up + (rounds - 1) * per_round
