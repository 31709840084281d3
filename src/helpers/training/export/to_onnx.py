"""Write an actor as an ONNX graph, with the steps before and after it."""

import logging
import warnings
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from torch import nn

from helpers.runtime.policy_layers import action_bounds, score_sizes
from helpers.training.export.actor import Actor, CannotExport
from helpers.training.export.comparison import Predict
from helpers.training.export.inputs import Input
from helpers.training.export.probes import probes, random_masks
from helpers.training.export.source import Source
from helpers.training.sb3.playing import evaluating

FORMAT, VERSION = "vecenv-book/onnx-policy", 2  # version 2 added frames, masks and float32
OPSET = 18  # the oldest that torch's exporter writes
MASKS, LSTM_STATE = "action_masks", ("hidden", "cell")
EXAMPLE_ROWS = 2  # a trace of one row could take the batch axis for a constant


class _Graph(nn.Module):
    """Raw arrays, masks and the state in; the env's action and the next state out."""

    def __init__(self, source: Source, actor: Actor, names: list[str], float32: bool) -> None:
        super().__init__()
        self.source, self.actor, self.names, self.float32 = source, actor, names, float32

    def forward(self, arrays: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        named = dict(zip(self.names, arrays, strict=True))
        obs, stacks = {}, []
        for (key, given), x in zip(self.source.inputs.items(), arrays, strict=False):
            if given.transposed:
                x = x.permute(0, 3, 1, 2)
            if given.normalizes_frames:
                x = self._normalize(given, x)
            if given.n_stack > 1:
                axis, length = given.stack_axis + 1, given.frame_shape[given.stack_axis]
                older = named[frames_name(key)].narrow(axis, length, (given.n_stack - 1) * length)
                x = torch.cat([older, x], axis)
                stacks.append(x)
            obs[key] = self._normalize(given, x) if given.normalizes_stack else x
        memory = None if self.actor.lstm is None else tuple(named[name] for name in LSTM_STATE)
        scores, memory = self.actor(obs.get(None, obs), memory)
        if self.actor.masked:
            scores = scores.masked_fill(~named[MASKS], torch.finfo(scores.dtype).min)
        action = self._action(scores).reshape(-1, *self.source.action_space.shape)
        return action, *(memory or ()), *stacks

    def _normalize(self, given: Input, x: torch.Tensor) -> torch.Tensor:
        assert given.moments is not None
        mean, std, clip = given.moments.mean, self.source.std(given.moments), self.source.clip
        if self.float32:
            # Rounding a large mean would cost digits of a small difference, so it comes off in two.
            rounded = mean.astype(np.float32)
            x = x.float() - self._tensor(rounded) - self._tensor(mean - rounded)
        else:  # as VecNormalize does it
            x = x.double() - self._tensor(mean)
        return (x / self._tensor(std)).clamp(-clip, clip).float()

    def _action(self, scores: torch.Tensor) -> torch.Tensor:
        space = self.source.action_space
        if space.kind == "MultiBinary" and not self.actor.masked:
            return (scores > 0).to(torch.int8)
        if space.kind != "Box":
            best = torch.stack([part.argmax(1) for part in scores.split(score_sizes(space), 1)], 1)
            return best.to(torch.int8) if space.kind == "MultiBinary" else best
        low, high, half = map(self._tensor, action_bounds(space))
        scores = scores.to(low.dtype)
        if self.actor.squashed:  # clipped as well, since ONNX Runtime's tanh can pass 1
            scores = low + (scores + 1) * half
        return torch.minimum(torch.maximum(scores, low), high)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        array = array.astype(np.float32) if self.float32 else array
        return torch.tensor(array, device=self.source.model.device)


def _input_names(keys: list[str | None], masked: bool) -> list[str]:
    """The name `obs`, or a Dict's keys. If ONNX cannot use one of those, each gets `obs.` in front."""
    taken = {"action", *LSTM_STATE, *(f"next_{name}" for name in LSTM_STATE)}
    if masked:
        taken.add(MASKS)
    usable = all(key is None or (key.isidentifier() and key not in taken) for key in keys)
    return ["obs" if key is None else key if usable else f"obs.{key}" for key in keys]


def frames_name(key: str | None) -> str:
    """The name of the input that holds an array's stack."""
    return "frames" if key is None else f"frames.{key}"


def to_onnx(source: Source, actor: Actor, float32: bool = False) -> tuple[bytes, Predict]:
    """The file's bytes, and a `predict` that runs them in ONNX Runtime."""

    def feed(obs: Any, state: Any, action_masks: Any) -> dict[str, np.ndarray]:
        arrays = [obs if key is None else obs[key] for key in source.inputs]
        named = dict(zip(_input_names(list(source.inputs), actor.masked), arrays, strict=True))
        if actor.masked:
            named[MASKS] = action_masks
        first = _first_state(source, actor, len(arrays[0]))
        named |= first if state is None else dict(zip(first, state, strict=True))
        return {
            name: x.astype(np.float32) if float32 and x.dtype == np.float64 else x
            for name, x in named.items()
        }

    rows = {key: values[:EXAMPLE_ROWS] for key, values in probes(source).items()}
    masks = random_masks(source, EXAMPLE_ROWS) if actor.masked else None
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1  # errors arrive as exceptions
    try:
        content = _traced(source, actor, feed(rows.get(None, rows), None, masks), float32)
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # neither torch nor ONNX Runtime has one error for this
        raise CannotExport(
            f"ONNX cannot hold this policy, with its {type(actor.extractor).__name__}: {error}"
        ) from error

    def predict(obs: Any, state: Any, action_masks: Any = None) -> tuple[Any, Any]:
        action, *after = session.run(None, feed(obs, state, action_masks))
        return action, tuple(after) or None

    return content, predict


def _first_state(source: Source, actor: Actor, rows: int) -> dict[str, np.ndarray]:
    """The graph's state at an episode's start, by input name."""
    state: dict[str, np.ndarray] = {}
    if (lstm := actor.lstm) is not None:
        shape = (lstm.num_layers, rows, lstm.hidden_size)
        state |= {name: np.zeros(shape, np.float32) for name in LSTM_STATE}
    for key, given in source.inputs.items():
        if given.n_stack > 1:
            dtype = "float32" if given.normalizes_frames else given.space.dtype
            state[frames_name(key)] = np.zeros((rows, *given.seen_shape), dtype)
    return state


def _traced(source: Source, actor: Actor, example: dict[str, np.ndarray], float32: bool) -> bytes:
    """The graph, with its format in its metadata and nothing of the machine that traced it."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    try:
        log.setLevel(logging.ERROR)  # it lists the operators of libraries that are not installed
        with warnings.catch_warnings(action="ignore"), evaluating(source.model):
            program: Any = torch.onnx.export(
                _Graph(source, actor, list(example), float32).eval(),
                ([torch.tensor(x, device=source.model.device) for x in example.values()],),
                input_names=list(example),
                output_names=[
                    "action",
                    *(f"next_{name}" for name in _first_state(source, actor, 1)),
                ],
                dynamic_shapes=([{1 if name in LSTM_STATE else 0: "batch"} for name in example],),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        log.setLevel(level)
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with their files' paths
    NameFixPass()(program.model)  # a Dict key such as "cat" can also be the name of an inner value
    program.model.metadata_props.update(
        format=FORMAT,
        version=str(VERSION),
        algorithm=type(source.model).__name__,
        n_stack=str(source.n_stack),
    )
    return bytes(program.model_proto.SerializeToString())
