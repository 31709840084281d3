"""Does a model need statistics? The signs that training on normalized observations leaves in it."""

import math

import numpy as np

from helpers.inspection.rules.evidence import Trace, feature, parts_of, same_batch
from helpers.runtime.findings import Severity

DEFAULT_CLIP = 10
FAR_BEYOND_CLIP = 50  # a raw value this large cannot have moved to within the clip in one step
UNLIKELY = 0.01  # the chance below which we stop believing that inputs were standardized


def sign_of_normalization(trace: Trace) -> tuple[Severity, str] | None:
    """How sure it is, and why. An off-policy model may show no sign although it was normalized."""
    if not trace.steps or not trace.raw:
        return None
    signs = "The model shows signs of training under VecNormalize"
    for key, space in parts_of(trace.observation_space).items():
        pair = [batch[key] for batch in (trace.seen, trace.raw) if key in batch]
        if len(pair) == 2 and pair[0].shape[1:] == pair[1].shape[1:] == space.shape:
            seen_left, raw_left = (((x < space.low) | (x > space.high)).any() for x in pair)
            if seen_left and not raw_left:
                return "error", f"{signs}: its last input lay outside its env's bounds."
    if not _could_be_standardized(trace):
        return None
    for key, raw in trace.raw.items():
        if key in trace.seen and np.abs(trace.seen[key]).max() <= DEFAULT_CLIP:
            if (far := np.abs(raw).min(axis=0) > FAR_BEYOND_CLIP).any():
                return "warning", (
                    f"{signs}: {feature(far, key)} was about {raw[0][far][0]:,.0f}, and it saw "
                    f"values within ±{DEFAULT_CLIP}."
                )
    if trace.off_policy:  # it keeps a raw observation with or without the wrapper
        return None
    return "warning", f"{signs}, which is harmless to lose only if it had norm_obs=False."


def why_it_cannot_show(trace: Trace) -> str | None:
    """For a model with no sign of normalization: why that proves nothing, if it does not."""
    boxes = parts_of(trace.observation_space).values()
    if all(len(box.shape) == 3 and box.dtype == "uint8" for box in boxes):
        return None  # normalizing would have turned an image's space into floats
    if not trace.steps:
        return "it records 0 steps, as one does that was filled by set_parameters"
    if not trace.off_policy:
        return "it trained under VecNormalize, probably for rewards alone" if trace.raw else None
    return None if same_batch(trace.raw, trace.seen) else "an off-policy model may show no sign"


def _could_be_standardized(trace: Trace) -> bool:
    """False if the last inputs kept to bounds that standardized values would hardly ever keep to."""
    chance, erf = 1.0, np.vectorize(math.erf)
    for key, space in parts_of(trace.observation_space).items():
        if key in trace.seen and len(space.shape) == 1:
            within = (erf(space.high / 2**0.5) - erf(space.low / 2**0.5)) / 2
            chance *= float(within.clip(0.3, 1).prod()) ** len(trace.seen[key])
    return chance > UNLIKELY
