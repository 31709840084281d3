"""Get back the statistics that a model trained with."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from tqdm.auto import tqdm

from helpers.inspection import recover
from helpers.inspection.agent_files import open_agent
from helpers.inspection.recovery_report import CLIPPED, ESTIMATED, Layout, Recovery
from helpers.runtime.files import StrPath
from helpers.runtime.model_zip import ModelZip
from helpers.runtime.statistics import CLIP_OBS
from helpers.runtime.trace import Trace, parts_of
from helpers.runtime.vec_normalize import refuse_normalized
from helpers.training.recovery.search import Search
from helpers.training.recovery.trials import OutOfSteps, Trials
from helpers.training.sb3.loading import restore_model
from helpers.training.sb3.playing import Player, evaluating
from helpers.training.sb3.private import as_model_sees
from helpers.training.sb3.spaces import require_spaces
from helpers.training.sb3.stack import as_vec_env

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
    trust: bool = False,
) -> Recovery:
    """Recover lost `VecNormalize` statistics: exactly where the model holds them, or by a search.

    An off-policy model that trained on two or more envs holds them, and needs no env. For any
    other, the weights stay frozen while means and scales are searched for the best return. If that
    scores less than statistics re-estimated by a new wrapper, those are returned. Ctrl-C returns
    the best so far. **The search takes random and bad actions: give it a simulator.**

    :param model: a model or its zip. No code in the zip is run.
    :param env: a Gymnasium env or a VecEnv, wrapped as in training but without `VecNormalize`.
        Eight envs are several times faster than one. Nothing is stepped without it.
    :param max_steps: the most env steps to take. The search ends sooner if it is near the
        model's training score and has stopped improving.
    :param clip_obs: the lost wrapper's setting. By default 10, unless the model shows another.
    :param norm_obs_keys: the lost wrapper's setting. By default, every Box but an image.
    :param deterministic: how the model acts, as in `predict`.
    :param seed: for the search's own draws. The env keeps the seed that you gave it.
    :param progress: show a progress bar.
    :param trust: run the zip's code where playing needs it, as in `load_agent`.
    """
    if not isinstance(model, BaseAlgorithm | str | PathLike):
        raise ValueError(f"Expected an SB3 model or its zip, not {type(model).__name__}.")
    trace = Trace.of(model if isinstance(model, BaseAlgorithm) else ModelZip.read(model))
    if env is None:
        return recover.recover_from_trace(trace, clip_obs)
    if not max_steps >= FEWEST_STEPS:
        raise ValueError(f"max_steps must be {FEWEST_STEPS:,} or more, not {max_steps}.")
    try:
        (layout, known), doubt = recover.solve(trace, clip_obs), ""
    except recover.NotInTheModel as reason:
        layout, known = _nothing_known(trace, norm_obs_keys, clip_obs)
        doubt = recover.NO_LINE if recover.NO_LINE in str(reason) else ""
    if (unknown := np.sum(~known.solved)) > MOST_FEATURES:
        raise ValueError(f"The search handles {MOST_FEATURES:,} features at most, not {unknown:,}.")

    venv = as_vec_env(env)
    refuse_normalized(venv)
    if not isinstance(model, BaseAlgorithm):
        model = restore_model(open_agent(model), trust=trust)
    require_spaces(model, venv)
    player = Player(model, as_model_sees(venv))
    returns, lengths = (
        np.array([each[key] for each in model.ep_info_buffer or []]) for key in "rl"
    )
    with evaluating(model), tqdm(total=max_steps, unit="step", disable=not progress) as bar:
        trials = Trials(player, layout, known.clip_obs, deterministic, max_steps, bar)
        search, interrupted = Search(trials, known, returns, lengths), False
        try:
            with suppress(OutOfSteps):
                search.run(seed)
        except KeyboardInterrupt:
            interrupted = True
            if search.best is None:
                raise
    if search.best is None:
        raise ValueError(f"max_steps is too few for even one step of {venv.num_envs:,} envs.")
    status = np.where(known.solved, known.status, ESTIMATED)
    result = Recovery.of(trace, layout, search.best.mean, search.best.std, status, known.clip_obs)
    return replace(
        result, score=search.score, steps=trials.steps, interrupted=interrupted, doubt=doubt
    )


def _nothing_known(
    trace: Trace, keys: list[str] | None, clip_obs: float | None
) -> tuple[Layout, recover.Lines]:
    """What the lost wrapper normalized. As little is known of it as of a clipped feature."""
    boxes = parts_of(trace.observation_space)
    chosen = {*keys} if keys else {key for key, box in boxes.items() if not box.is_image}
    if not chosen or not chosen <= set(boxes):
        raise ValueError(f"norm_obs_keys must name Box keys of {trace.observation_space}: {keys}.")
    layout = Layout({key: box.shape for key, box in boxes.items() if key in chosen})
    zeros = layout.join({key: np.zeros(shape) for key, shape in layout.shapes.items()})
    status = np.full(zeros.shape, CLIPPED)
    return layout, recover.Lines(zeros, zeros, zeros + 1, status, clip_obs or CLIP_OBS)
