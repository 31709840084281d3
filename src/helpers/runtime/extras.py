"""Turn a missing optional library into the name of the extra that brings it."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRA_OF = {
    "gymnasium": "gym",
    "stable_baselines3": "sb3",
    "torch": "sb3",
    "cloudpickle": "sb3",
    "tqdm": "sb3",
    "joblib": "sb3",
    "filelock": "sb3",
    "yaml": "sb3",
    "sb3_contrib": "contrib",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "onnx_ir": "onnx",
    "matplotlib": "lessons",
    "IPython": "lessons",
    "ipywidgets": "lessons",
    "PIL": "lessons",
    "mujoco": "mujoco",
}
# These names import Gymnasium first, but are of no use without SB3.
_GYMNASIUM_IS_ENOUGH = {"FrozenNormalize"}


@contextmanager
def needs_extra(what: str) -> Iterator[None]:
    """Explain a failed import in the block: `what` needs which extra, and how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in _EXTRA_OF:
            raise
        extra = _EXTRA_OF[library]
        if extra == "gym" and what not in _GYMNASIUM_IS_ENOUGH:
            extra = "sb3"
        raise ModuleNotFoundError(
            f"{what} needs {library}, which comes with the '{extra}' extra. "
            f'In a clone of the project, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
