"""What the lessons share: envs, the plot style, explorers, exercise checks and seed sweeps."""

from helpers.runtime.extras import needs_extra

with needs_extra("helpers.teaching"):
    from helpers.teaching.evidence import interval, iqm
    from helpers.teaching.explorer import explore
    from helpers.teaching.figures import COLOURS, figure, film, show, table
    from helpers.teaching.lesson import recorded, seeds, start
    from helpers.teaching.sweeps import sweep

__all__ = [
    "COLOURS",
    "explore",
    "figure",
    "film",
    "interval",
    "iqm",
    "recorded",
    "seeds",
    "show",
    "start",
    "sweep",
    "table",
]
