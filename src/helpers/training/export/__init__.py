"""`export_policy`: one file that takes a raw observation and gives the env's action."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.agent_files import open_agent
from helpers.runtime.extras import needs_extra
from helpers.runtime.files import StrPath, as_path, replacing
from helpers.runtime.normalizer import Normalizer
from helpers.training.export.actor import CannotExport, read_actor
from helpers.training.export.comparison import compare
from helpers.training.export.source import find_source, find_wrappers
from helpers.training.export.to_npz import to_npz
from helpers.training.sb3.loading import Algorithm, restore_model
from helpers.training.sb3.pairing import choose
from helpers.training.sb3.recipe import trained_under
from helpers.training.sb3.stack import as_vec_env

__all__ = ["CannotExport", "export_policy"]


def export_policy(
    model: BaseAlgorithm | StrPath,
    path: StrPath,
    stats: Any = None,
    *,
    env: VecEnv | None = None,
    algorithm: Algorithm = None,
    float32: bool = False,
    custom_objects: dict[str, Any] | None = None,
    trust: bool = False,
) -> Path:
    """Write the deterministic policy with normalization, frame stacking and action rescaling inside.

    The export of a frame-stacked agent takes one raw frame at a time, and that of MaskablePPO
    takes action masks.

    The export is run and compared with `model.predict` first. Continuous actions must agree within
    1e-5 of their range, or up to 1e-3 where rounding its input moves the model's own action that
    far. Discrete ones must be equal but for ties. Otherwise nothing is written.
    The model and its env are left as they were.

    :param model: an SB3 model, or any path that `load_agent` takes. No code in a file is run.
    :param path: the file to write or replace. `.npz` is for `Policy`, and holds MLP and LSTM
        policies. `.onnx` is for ONNX Runtime, holds CNNs and custom feature extractors too, and
        needs the `onnx` extra.
    :param stats: a `Normalizer`, a statistics file or a normalized VecEnv; or `False` to confirm
        that observations were not normalized. By default, the statistics on the env, inside the
        model, or beside its file.
    :param env: the VecEnv whose wrappers the export stands in for. By default, the model's own,
        or those that were recorded with it. A zip from plain `model.save` records none, so its
        export takes what the model takes: images channels first, and frames already stacked.
    :param algorithm: for a path, the model's class or its name. Needed only for your own subclass.
    :param float32: for `.onnx`, use no float64, which some runtimes lack. Actions must then
        agree within 1e-3 of their range.
    :param custom_objects: for a path, values to use in place of the zip's, as in `load_agent`.
    :param trust: for a path, run the zip's code where the policy needs it, as in `load_agent`.
    :return: `path`.
    :raises ValueError: for statistics that are missing, stale or in doubt, and for anything that
        the export cannot reproduce, such as your own VecEnv wrapper. The message names it.
    """
    path = as_path(path)
    if path.suffix.lower() not in (".npz", ".onnx"):
        raise ValueError(f"The export's name must end in .npz or .onnx, unlike {path}.")
    if float32 and path.suffix.lower() == ".npz":
        raise ValueError("float32=True is for .onnx. NumPy has float64 wherever it runs.")
    write = to_npz
    if path.suffix.lower() == ".onnx":
        with needs_extra("An .onnx export"):
            from helpers.training.export.to_onnx import to_onnx
        write = partial(to_onnx, float32=float32)

    if env is None and isinstance(stats, VecEnv):
        env = stats
    venv = None if env is None else as_vec_env(env)
    if isinstance(model, str | PathLike):
        files = open_agent(model)
        wrappers = find_wrappers(venv, files.wrappers, stats)
        chosen = choose(files, stats, venv)
        model = restore_model(
            files, algorithm=algorithm, custom_objects=custom_objects, trust=trust
        )
    elif isinstance(model, BaseAlgorithm):
        wrappers = find_wrappers(venv, trained_under(model), stats)
        venv = model.get_env() if venv is None else venv
        chosen = choose(model, stats, venv)
    else:
        raise ValueError(f"Expected an SB3 model or its path first, not {type(model).__name__}.")

    norm = Normalizer.of(chosen) if chosen else None  # which refuses a subclass's own formula
    source, actor = find_source(model, norm, venv, wrappers), read_actor(model)
    content, predict = write(source, actor)
    compare(source, actor, predict, float32)
    with replacing(path) as draft:
        draft.write_bytes(content)
    return path
