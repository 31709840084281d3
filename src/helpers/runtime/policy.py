"""`Policy`: an exported agent, run with NumPy alone."""

from typing import Any

import numpy as np

from helpers.runtime.files import StrPath, explaining, read_limited
from helpers.runtime.policy_format import Network, decode
from helpers.runtime.policy_inputs import legal_scores, quick_reader, read_rows
from helpers.runtime.policy_layers import action_steps, layer_steps, lstm_step, score_starts
from helpers.runtime.spaces import Space

State = tuple[np.ndarray, ...]
_FLOAT32 = np.dtype(np.float32)
_SAFE_SIZE = 1e20  # inputs below this are finite, and far from overflowing float32


class Policy:
    """An agent from `export_policy`: raw observation in, the env's action out.

    It needs NumPy alone, and its file holds no pickle. Normalization, frame stacking, clipping and
    action rescaling are inside, and the action is that of `model.predict(..., deterministic=True)`.

    Call it on one observation or on a batch. A recurrent or frame-stacked policy remembers its
    state from call to call, so call `reset` when an episode starts, or pass the state yourself
    through `predict`. Everything else is safe to use from several threads.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._read_one = quick_reader(network)
        self._unclipped_size = min(float(network.clip.min()), _SAFE_SIZE**0.5) ** 2
        self._lstm = [lstm_step(weight, bias) for weight, bias in network.lstm]
        self._row_layers = layer_steps(network.layers, batch=False)
        self._batch_layers = layer_steps(network.layers, batch=True)
        self._score_starts = score_starts(network.action_space) if network.masked else None
        self._to_action = action_steps(network.action_space, network.squashed, network.masked)
        self._state: State | None = None

    @classmethod
    def load(cls, path: StrPath) -> "Policy":
        """Read an `.npz` file from `export_policy`. Nothing in the file is run.

        :raises ValueError: for a damaged file, another kind of file, or a newer format version.
        :raises FileNotFoundError: for a missing file.
        """
        return cls.from_bytes(read_limited(path), name=str(path))

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the data") -> "Policy":
        """Like `load`, for a file's content. Errors call it `name`."""
        with explaining(f"Cannot read a policy from {name}"):
            return cls(decode(data))

    @property
    def observation_space(self) -> Space:
        """The `kind`, `shape`, `dtype` and bounds of a raw observation; a Dict has `parts`."""
        return self._network.observation_space

    @property
    def action_space(self) -> Space:
        """The `kind`, `shape`, `dtype` and bounds of an action."""
        return self._network.action_space

    @property
    def recurrent(self) -> bool:
        """Whether the policy has an LSTM."""
        return bool(self._network.lstm)

    @property
    def n_stack(self) -> int:
        """How many frames the policy stacks; 1 if it does not stack."""
        return self._network.n_stack

    @property
    def masked(self) -> bool:
        """Whether the policy needs `action_masks`."""
        return self._network.masked

    def __call__(self, obs: Any, *, action_masks: Any = None) -> Any:
        """The action for one raw observation, or the actions for a batch. `obs` is left as it was.

        :param obs: for a frame-stacked agent, the newest frame alone.
        :param action_masks: for MaskablePPO, what the env's `action_masks()` returns: `True` for
            each action that is allowed. A batch has one row for each observation.
        :raises ValueError: for a wrong shape, a missing key, a value that is not finite, and masks
            that are missing or allow nothing. The state is then left as it was.
        """
        x, state = self._read_one(obs), self._state
        if x is None or (state is not None and state[0].shape[-2] != 1):
            action, self._state = self.predict(obs, state, action_masks=action_masks)
        else:
            action, self._state = self._act(obs, x, state, action_masks)
        return action

    def reset(self) -> None:
        """Start an episode: forget the stacked frames and the LSTM's state, if there are any."""
        self._state = None

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, State | None]:
        """Return `(action, state)` as SB3's `predict` does, so `evaluate_policy` takes a `Policy`.

        It neither reads nor changes the state that a plain call remembers.

        :param observation: one raw observation, or a batch.
        :param state: what the last call returned, and `None` at the start. It holds an LSTM's
            hidden and cell state, each of shape (layers, envs, units), and then a stack's frames,
            with one row for each env. A policy that has neither returns `None`.
        :param episode_start: one flag for each env. A true flag clears that env's state first.
        :param deterministic: must be true, since an export holds no exploration noise.
        :param action_masks: as in a plain call.
        """
        if not deterministic:
            raise ValueError("An exported policy is deterministic. To sample, use the SB3 model.")
        x = read_rows(self._network, observation)
        state = self._checked_state(state, episode_start, len(np.atleast_2d(x)))
        return self._act(observation, x, state, action_masks)

    def __repr__(self) -> str:
        shapes = self.observation_space.shapes
        stack = f", stacks {self.n_stack} frames" if self.n_stack > 1 else ""
        masks = ", takes action masks" if self.masked else ""
        return (
            f"Policy({self._network.algorithm!r}, observation shape {shapes.get(None, shapes)}"
            f"{stack}, action {self.action_space}{masks})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._network,), {"_state": self._state}

    def _act(self, obs: Any, x: np.ndarray, state: Any, masks: Any) -> tuple[Any, State | None]:
        """The action and the next state. `x` is `obs` as a new float64 row or rows, and is used up."""
        network = self._network
        after: State = ()
        if network.padding is not None or self._lstm:
            state = state or self._first_state(1)
            envs = 0 if x.ndim == 1 else slice(None)
        if network.padding is not None:
            x = np.concatenate((state[-1][envs, x.shape[-1] :], x), axis=-1)
            after = (np.array(x, ndmin=2),)
        x -= network.mean
        x /= network.std
        # One action's time goes on the number of NumPy calls, so a single dot product shows both
        # that the input is finite and that nothing needs clipping.
        size = x.dot(x) if x.ndim == 1 else np.vdot(x, x)
        if not size <= self._unclipped_size:
            x = np.minimum(np.maximum(x, -network.clip), network.clip)
            if not size < _SAFE_SIZE:
                read_rows(network, obs)  # names a value that is not finite
                if (largest := np.abs(x).max()) > _SAFE_SIZE:
                    raise ValueError(f"The observation is too large to compute with: {largest:g}.")
        x = x.astype(_FLOAT32)
        if self._lstm:
            hidden, cell = state[0].copy(), state[1].copy()
            for layer, lstm in enumerate(self._lstm):
                x, cell[layer, envs] = lstm(x, hidden[layer, envs], cell[layer, envs])
                hidden[layer, envs] = x
            after = (hidden, cell, *after)
        for step in self._row_layers if x.ndim == 1 else self._batch_layers:
            x = step(x)
        if self._score_starts is not None:
            x = legal_scores(x, masks, self._score_starts)
        elif masks is not None:
            raise ValueError(f"This {network.algorithm} policy takes no action masks.")
        for step in self._to_action:
            x = step(x)
        return x, after or None

    def _first_state(self, envs: int) -> State:
        state: list[np.ndarray] = []
        if self._lstm:
            state += list(np.zeros((2, len(self._lstm), envs, self._network.units), _FLOAT32))
        if self._network.padding is not None:
            state.append(np.tile(self._network.padding, (envs, 1)))
        return tuple(state)

    def _checked_state(self, state: Any, episode_start: Any, envs: int) -> State:
        """The caller's state, with that of each env that starts an episode cleared."""
        first = self._first_state(envs)
        if not first:
            return first
        parts = first if state is None else [np.asarray(part) for part in state]
        shapes, wanted = [part.shape for part in parts], [part.shape for part in first]
        if shapes != wanted or not all(np.isfinite(part).all() for part in parts):
            raise ValueError(
                f"For {envs} observations the state must be finite arrays of the shapes {wanted}, "
                f"and it has {shapes}. When the number of envs changes, call reset() or pass "
                "state=None."
            )
        starts = np.zeros(envs) if episode_start is None else episode_start
        starts = np.asarray(starts, bool).reshape(-1, 1)
        if len(starts) != envs:
            raise ValueError(f"episode_start has {len(starts)} flags for {envs} observations.")
        return tuple(
            np.where(starts, new, old.astype(new.dtype))
            for new, old in zip(first, parts, strict=True)
        )
