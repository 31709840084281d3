"""Run an export beside `model.predict`, and refuse it if they differ."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from helpers.runtime.policy_layers import score_sizes, score_starts
from helpers.training.export.actor import Actor, CannotExport
from helpers.training.export.probes import Rows, probes, random_masks, through_wrappers
from helpers.training.export.source import Source
from helpers.training.sb3.playing import evaluating

TOLERANCE = 1e-5  # of an action's range; and of a score, for two scores to be tied
FLOAT32_TOLERANCE = 1e-3  # a float64 observation loses digits on its way into such a graph
MAX_ROUNDING_ALLOWANCE = 100  # times the tolerance, where the model's own answer is that unsteady
STATE_ALLOWANCE = 10  # times the tolerance: an LSTM's state adds up more terms than an action
MIN_SHARE_OF_EQUAL_STATES = 0.9  # far-out probes may saturate a gate; a wrong LSTM fails on all

Predict = Callable[..., tuple[Any, Any]]
"""As `Policy.predict`: from raw observations, a state and `action_masks`, to actions and a state."""


def compare(source: Source, actor: Actor, predict: Predict, float32: bool) -> None:
    """Raise `CannotExport` unless `predict` does what the wrappers and `model.predict` do."""
    with evaluating(source.model):
        for rows in (slice(1), slice(None)):  # one row too, since a trace can fix the batch size
            _compare_episode(source, actor, predict, rows, float32)


def _compare_episode(
    source: Source, actor: Actor, predict: Predict, rows: slice, float32: bool
) -> None:
    """Compare from an episode's first step until a state has been made, used and passed on."""
    tolerance = FLOAT32_TOLERANCE if float32 else TOLERANCE
    stacks: Rows = {}
    memory = export_state = None
    for step in range(source.n_stack + 2 if source.n_stack > 1 or actor.lstm else 1):
        raw = {key: values[rows] for key, values in probes(source, step).items()}
        seen, count = through_wrappers(source, raw, stacks), len(next(iter(raw.values())))
        masks: Any = {"action_masks": random_masks(source, count, step)} if actor.masked else {}
        ask: Any = partial(source.model.predict, state=memory, deterministic=True, **masks)
        wanted, next_memory = ask(seen.get(None, seen))
        try:
            given, export_state = predict(raw.get(None, raw), export_state, **masks)
            given = given.reshape(wanted.shape)
        except Exception as error:  # ONNX Runtime has no one error
            raise CannotExport(f"The export fails on a batch of {count}: {error}") from error

        if source.action_space.kind == "Box":
            wrong = _too_far(source, ask, seen, given, wanted, tolerance)
        else:
            tied = _tied(source, actor, seen, memory, masks, tolerance)
            wrong = (given != wanted).reshape(count, -1) & ~tied
        if len(bad := np.flatnonzero(wrong.reshape(count, -1).any(axis=1))):
            raise CannotExport(
                f"The export differs from model.predict on {len(bad)} of {count} observations, "
                f"so it was not written: it gives {given[bad[0]]} where the model gives "
                f"{wanted[bad[0]]}. {_likely_cause(source, actor, float32)}"
            )
        if (memory := next_memory) is not None:
            allowed = STATE_ALLOWANCE * tolerance
            close = np.isclose(export_state[:2], memory, allowed, allowed)
            if close.all(axis=(0, 1, 3)).mean() < MIN_SHARE_OF_EQUAL_STATES:
                raise CannotExport("The export's LSTM state differs from that of model.predict.")
            export_state = (*memory, *export_state[2:])  # so that rounding does not add up


def _too_far(
    source: Source, ask: Predict, seen: Rows, given: Any, wanted: Any, tolerance: float
) -> np.ndarray:
    """Which continuous actions differ by more than the tolerance, where float32 can tell."""
    space, error = source.action_space, np.abs(given - wanted)
    resolution = np.spacing(np.abs(wanted).astype(np.float32))
    allowed = np.maximum(tolerance * (space.high - space.low), resolution)
    if not (error <= allowed).all():
        # Large weights can make the model's own answer hang on the last bit of its input. No other
        # order of additions can match it there, so such a row is allowed that much more.
        rng, rounding = np.random.default_rng(0), np.zeros(wanted.shape)
        for _ in range(8):
            nudged = dict(seen)
            for key, rows in seen.items():
                if source.inputs[key].space.kind == "Box":
                    factor = np.float32(1 + rng.integers(-1, 2, rows.shape) * 2**-23)
                    nudged[key] = rows.astype(np.float32) * factor
            rounding = np.maximum(rounding, np.abs(ask(nudged.get(None, nudged))[0] - wanted))
        allowed = np.clip(4 * rounding, allowed, MAX_ROUNDING_ALLOWANCE * allowed)
    return ~(error <= allowed)


def _tied(
    source: Source, actor: Actor, seen: Rows, memory: Any, masks: Any, tolerance: float
) -> np.ndarray:
    """For each row and part of a discrete action, whether its two best choices score the same."""
    space, policy = source.action_space, source.model.policy
    obs: Any = seen.get(None, seen)
    memory = memory and tuple(torch.tensor(part, device=policy.device) for part in memory)
    scores = actor(policy.obs_to_tensor(obs)[0], memory)[0].cpu().numpy()
    allowed = tolerance * np.maximum(1, np.abs(scores).max(axis=1, keepdims=True))
    if space.kind == "MultiBinary" and not actor.masked:
        return np.abs(scores) <= allowed
    scores, starts = np.where(masks.get("action_masks", True), scores, -np.inf), score_starts(space)
    best = np.maximum.reduceat(scores, starts, axis=1).repeat(score_sizes(space), axis=1)
    return np.add.reduceat(scores >= best - allowed, starts, axis=1) > 1


def _likely_cause(source: Source, actor: Actor, float32: bool) -> str:
    if float32:
        return (
            "Float32 may be too coarse for a feature that varies little around a large value. "
            "Export without float32=True to see whether that is the cause."
        )
    return (
        f"{type(source.model.policy).__name__} or {type(actor.extractor).__name__} does something "
        "that an export cannot follow, such as its own predict, randomness, or a branch on the data."
    )
