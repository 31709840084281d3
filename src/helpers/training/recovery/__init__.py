"""Get back the statistics that a model trained with."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from tqdm.auto import tqdm

import helpers
from helpers.inspection import recover
from helpers.inspection.recovery_report import CLIPPED, ESTIMATED, EXACT, UNCONFIRMED, Recovery
from helpers.inspection.rules.evidence import Trace, parts_of
from helpers.inspection.saved.model_zip import ModelZip
from helpers.runtime.files import StrPath
from helpers.runtime.spaces import Shape, describe_space
from helpers.runtime.vec_normalize import refuse_normalized
from helpers.training.recovery.search import Search
from helpers.training.recovery.trials import Guess, Layout, OutOfSteps, Trials
from helpers.training.sb3.loading import NO_REPLAY_BUFFER
from helpers.training.sb3.playing import Player, evaluating
from helpers.training.sb3.private import as_model_sees, trace_of
from helpers.training.sb3.rebuild import as_vec_env

MOST_FEATURES = 1000
FEWEST_STEPS = 1000


def recover_statistics(
    model: BaseAlgorithm | StrPath,
    env: Any = None,
    max_steps: int = 500_000,
    *,
    clip_obs: float | None = None,
    norm_obs_keys: list[str] | None = None,
    deterministic: bool = True,
    seed: int = 0,
    progress: bool = True,
) -> Recovery:
    """Recover lost `VecNormalize` statistics: exactly where the model holds them, or by a search.

    An off-policy model that trained on two or more envs holds them, and needs no env. For any
    other, the weights stay frozen while means and scales are searched for the best return. Ctrl-C
    returns the best so far. **The search takes random and bad actions: give it a simulator.**

    :param model: a model or its zip. With an env, the zip is loaded, which runs its code.
    :param env: a Gymnasium env or a VecEnv, wrapped as in training but without `VecNormalize`.
        Eight envs are several times faster than one. Nothing is stepped without it.
    :param max_steps: the most env steps to take. The search ends sooner if it is near the
        model's training score and has stopped improving.
    :param clip_obs: the lost wrapper's setting. By default 10, unless the model shows another.
    :param norm_obs_keys: the lost wrapper's setting. By default, every Box but a uint8 image.
    :param deterministic: how the model acts, as in `predict`.
    :param seed: for the search's own draws. The env keeps the seed that you gave it.
    :param progress: show a progress bar.
    """
    if not isinstance(model, BaseAlgorithm | str | PathLike):
        raise ValueError(f"Expected an SB3 model or its zip, not {type(model).__name__}.")
    if clip_obs is not None and not clip_obs > 0:
        raise ValueError(f"clip_obs must be positive, not {clip_obs}.")
    if env is None and not isinstance(model, BaseAlgorithm):
        return recover.recover_from_zip(model, clip_obs=clip_obs)
    trace = trace_of(model) if isinstance(model, BaseAlgorithm) else ModelZip.read(model).trace()
    if env is None and isinstance(model, BaseAlgorithm):
        result = recover.recover_from_trace(trace, _gamma(model), clip_obs)
        return replace(result, training_score=_training_score(model))
    if not max_steps >= FEWEST_STEPS:
        raise ValueError(f"max_steps must be {FEWEST_STEPS:,} or more, not {max_steps}.")

    doubt = ""
    try:
        lines, clip_obs = recover.solve(trace, clip_obs)
    except recover.NotInTheModel as reason:
        doubt = recover.NO_LINE if isinstance(reason, recover.NoLine) else ""
        lines, clip_obs = {}, clip_obs or recover.DEFAULT_CLIP
    shapes = {key: part.std.shape for key, part in lines.items()}
    layout = Layout(shapes or _normalized_shapes(trace, norm_obs_keys))
    known = _joined(lines, layout)
    solved = np.isin(known.status, [EXACT, UNCONFIRMED])
    if (unknown := np.sum(~solved)) > MOST_FEATURES:
        raise ValueError(f"The search handles {MOST_FEATURES:,} features at most, not {unknown:,}.")
    model, venv = _ready_to_play(model, env)

    interrupted = False
    with evaluating(model), tqdm(total=max_steps, unit="step", disable=not progress) as bar:
        trials = Trials(
            Player(model, venv), venv, layout, clip_obs, deterministic, max_steps, bar.update
        )
        lengths = [int(episode["l"]) for episode in model.ep_info_buffer or []]
        search = Search(
            trials, _training_score(model), lengths, lambda score: bar.set_postfix(best=score)
        )
        try:
            with suppress(OutOfSteps):
                if solved.all():
                    search.confirm(Guess(known.mean, known.std))
                else:
                    search.run(partial(_constrain, known, solved), seed, try_raw=not solved.any())
        except KeyboardInterrupt:
            interrupted = True
            if search.best is None:
                raise
    if search.best is None:
        raise ValueError(f"max_steps is too few for even one step of {venv.num_envs:,} envs.")

    means, stds = layout.split(search.best.mean), layout.split(search.best.std)
    statistics = {key: (means[key], stds[key]) for key in means}
    return Recovery(
        recover.as_normalizer(statistics, trace, _gamma(model), clip_obs),
        layout.split(np.where(solved, known.status, ESTIMATED)),
        search.score,
        search.training_score,
        trials.steps,
        interrupted,
        doubt,
    )


def _ready_to_play(model: BaseAlgorithm | StrPath, env: Any) -> tuple[BaseAlgorithm, VecEnv]:
    venv = as_vec_env(env)
    refuse_normalized(venv)
    if not isinstance(model, BaseAlgorithm):
        return helpers.load_agent(
            model, venv, stats=False, device="cpu", custom_objects=NO_REPLAY_BUFFER
        )
    venv = as_model_sees(venv)
    for name in ("observation_space", "action_space"):
        own, given = (describe_space(getattr(each, name)) for each in (model, venv))
        if not (own and given and own.matches(given, bounds=False)):
            raise ValueError(
                f"Wrong {name.replace('_', ' ')}: the model has {own}, and the env has {given}."
            )
    return model, venv


def _normalized_shapes(trace: Trace, keys: list[str] | None) -> dict[str | None, Shape]:
    """What the lost wrapper normalized, for a model that does not show it."""
    if trace.on_policy and not trace.raw:
        raise ValueError("This model trained without VecNormalize, so it has lost no statistics.")
    boxes = parts_of(trace.observation_space)
    if keys is None:
        shapes = {k: b.shape for k, b in boxes.items() if (b.dtype, len(b.shape)) != ("uint8", 3)}
    elif set(keys) <= set(boxes):
        shapes = {key: box.shape for key, box in boxes.items() if key in keys}
    else:
        raise ValueError(f"norm_obs_keys must name Box keys of {trace.observation_space}: {keys}.")
    if not shapes:
        raise ValueError(f"There are no features to normalize in {trace.observation_space}.")
    return shapes


def _joined(lines: dict[str | None, recover.Lines], layout: Layout) -> recover.Lines:
    """The lines of all keys, end to end. With none, as little is known as of a clipped feature."""
    if not lines:
        zeros = layout.join({key: np.zeros(shape) for key, shape in layout.shapes.items()})
        return recover.Lines(zeros, zeros, zeros + 1, np.full(zeros.shape, CLIPPED))
    fields = ("raw", "seen", "std", "status")
    return recover.Lines(
        *(layout.join({key: getattr(part, name) for key, part in lines.items()}) for name in fields)
    )


def _constrain(known: recover.Lines, solved: np.ndarray, guess: Guess) -> Guess:
    """Keep what is solved. Where one point is known, the scale settles the mean."""
    std = np.where(solved, known.std, guess.std.clip(recover.EPSILON**0.5))  # as at variance 0
    return Guess(np.where(known.status == CLIPPED, guess.mean, known.raw - known.seen * std), std)


def _training_score(model: BaseAlgorithm) -> float | None:
    returns = [episode["r"] for episode in model.ep_info_buffer or []]
    return float(np.mean(returns)) if returns else None


def _gamma(model: BaseAlgorithm) -> float:
    """The model's discount factor. ARS has none, and gets `VecNormalize`'s default."""
    return getattr(model, "gamma", 0.99)
