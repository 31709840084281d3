"""Statistics as a table by feature, for a terminal."""

import numpy as np

from helpers.runtime.normalizer import Normalizer
from helpers.runtime.statistics import FLAGS, NUMBERS


def stats_table(norm: Normalizer, max_rows: int = 400) -> str:
    """The settings, then each feature's mean, standard deviation and unclipped range."""
    lines = [
        "  ".join(f"{name}={getattr(norm, name)}" for name in names) for names in (FLAGS, NUMBERS)
    ]
    if not norm.norm_obs:
        lines.append("Observations pass through unchanged.")
    for key, moments in norm.moments.items():
        title = "Observations" if key is None else f"Key {key!r}"
        lines += ["", f"{title}: shape {moments.mean.shape}, count {moments.count:,.0f}"]
        if moments.count < 1:
            lines.append("These statistics have seen nothing: they are a new wrapper's.")
        width = max(10, *map(len, moments.names or [""]))
        lines.append(
            f"{'feature':>{width}}{'mean':>13}{'std':>13}{'clips below':>13}{'clips above':>13}"
        )
        reach = norm.clip_obs * np.sqrt(moments.var + norm.epsilon)
        columns = (moments.mean, np.sqrt(moments.var), moments.mean - reach, moments.mean + reach)
        for _, index in zip(range(max_rows), np.ndindex(moments.mean.shape), strict=False):
            numbers = "".join(f"{column[index]:13.5g}" for column in columns)
            name = (
                repr(moments.names[index[0]])[1:-1] if moments.names else ",".join(map(str, index))
            )
            lines.append(f"{name or '0':>{width}}{numbers}")
        if moments.mean.size > max_rows:
            lines.append(f"... and {moments.mean.size - max_rows:,} more, which --json lists.")
    if others := [key for key in norm.shapes if key not in norm.moments and key is not None]:
        lines += ["", f"Keys that are not normalized: {others}"]
    std = float(np.sqrt(norm.returns.var).mean())
    return "\n".join(
        [*lines, "", f"Discounted returns: std {std:.5g}, count {norm.returns.count:,.0f}"]
    )
