"""Unpickle a model's settings or a replay buffer without importing or running anything of the file's.

A pickle can only call what it names. Here it may name the data types below, and classes that this
process has already imported and that extend one of `_BASES`. Their constructors do run, with the
file's arguments. A flaw in NumPy or torch, or a file that asks for all memory, is not stopped.
"""

import collections
import enum
import functools
import inspect
import io
import pickle
import pkgutil
from collections.abc import Iterator
from typing import IO, Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common import buffers, noise, type_aliases, utils
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.her import GoalSelectionStrategy
from torch import nn, optim

_BASES = (
    nn.Module,
    optim.Optimizer,
    buffers.BaseBuffer,
    noise.ActionNoise,
    VecNormalize,
    gym.Space,
)
_CLASSES = (
    *(set, frozenset, range, slice, complex, int, float, bool, functools.partial),
    *(collections.deque, collections.OrderedDict, torch.device, torch.Size),
    *(np.dtype, np.bool_, np.uint8, np.int8, np.int32, np.int64, np.float32, np.float64),
    *(np.random.PCG64, np.random.MT19937, np.random.SeedSequence),
    *(utils.ConstantSchedule, utils.FloatSchedule, utils.LinearSchedule, RunningMeanStd),
    *(type_aliases.TrainFreq, type_aliases.TrainFrequencyUnit, GoalSelectionStrategy),
    # Of torch's own modules and optimizers only these count, since some others compile code.
    *(nn.Module, nn.Identity, nn.CELU, nn.ELU, nn.GELU, nn.Hardswish, nn.Hardtanh, nn.LeakyReLU),
    *(nn.Mish, nn.PReLU, nn.ReLU, nn.ReLU6, nn.SELU, nn.SiLU, nn.Sigmoid, nn.Softmax),
    *(nn.Softplus, nn.Softsign, nn.Tanh, RMSpropTFLike, optim.Optimizer, optim.SGD, optim.RMSprop),
    *(
        optim.Adadelta,
        optim.Adagrad,
        optim.Adam,
        optim.Adamax,
        optim.AdamW,
        optim.NAdam,
        optim.RAdam,
    ),
)
_NUMPY_CORE = "numpy.core" if np.__version__ < "2" else "numpy._core"
_FUNCTIONS = {
    f"{_NUMPY_CORE}.multiarray.scalar",
    f"{_NUMPY_CORE}.numeric._frombuffer",
    "numpy.random._pickle.__bit_generator_ctor",
    "numpy.random._pickle.__generator_ctor",
    "numpy.random._pickle.__randomstate_ctor",
    "numpy.random.bit_generator.__pyx_unpickle_SeedSequence",
    "torch._utils._rebuild_tensor_v2",
}


def unpickle(file: IO[bytes], trust: bool = False) -> Any:
    """The object in `file`. A `ValueError` says why not, in words that follow "it".

    :param trust: run the file's code, as `pickle.load` does.
    """
    try:
        return pickle.load(file) if trust else _Unpickler(file).load()
    except pickle.UnpicklingError as error:
        raise ValueError(str(error)) from None
    except Exception as error:  # unpickling has no one error for damage
        raise ValueError(f"it cannot be unpickled ({type(error).__name__}: {error})") from None


def subclasses(base: type) -> Iterator[type[Any]]:
    """`base` and every class so far that extends it. Of two namesakes, the newer comes later."""
    yield base
    children: list[type] = type.__subclasses__(base)
    for cls in children:
        yield from subclasses(cls)


def _enum_member(owner: Any, name: str) -> Any:
    if not isinstance(owner, enum.EnumType):
        raise pickle.UnpicklingError(f"it names the attribute {name!r}, which may be code")
    return owner.__members__[name]


class _Unpickler(pickle._Unpickler):  # the one in Python, where an instruction can be replaced
    stack: list[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.open_definitions = 0
        imported = (cls for base in _BASES for cls in subclasses(base))
        self.classes = [*_CLASSES, *(c for c in imported if not c.__module__.startswith("torch."))]
        self.stand_ins = {
            "abc.ABCMeta": None,
            "builtins.type": None,
            "builtins.getattr": _enum_member,
            "numpy.ndarray": None,  # called directly, it could point an array at any memory
            f"{_NUMPY_CORE}.multiarray._reconstruct": lambda *_: np.empty(0),
            "torch.storage._load_from_bytes": lambda data: torch.load(
                io.BytesIO(data), "cpu", weights_only=True
            ),
            "cloudpickle.cloudpickle._make_skeleton_class": self.begin_definition,
            "cloudpickle.cloudpickle._class_setstate": self.end_definition,
        }

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("numpy.core", _NUMPY_CORE)
        path = f"{module.removesuffix('_fast')}.{name}"
        if path in self.stand_ins:
            return self.stand_ins[path]
        if path in _FUNCTIONS:
            return pkgutil.resolve_name(path)
        return self.imported(module, name.rpartition(".")[2])

    def imported(self, module: str, name: str) -> Any:
        """The class of this name. One from the training script may have moved to a module since."""
        namesakes = [cls for cls in self.classes if cls.__name__ == name]
        found = [cls for cls in namesakes if cls.__module__ == module]
        if found or (namesakes and module == "__main__"):
            return (found or namesakes)[-1]
        if self.open_definitions or module.startswith("cloudpickle."):
            return self.skip()
        raise pickle.UnpicklingError(
            f"it names {module}.{name}, which is code, or a class that you have not imported"
        )

    def begin_definition(self, _: Any, name: str, bases: Any, fields: Any, *rest: Any) -> Any:
        """A class from a script is stored with its code. Take the caller's, and skip the file's."""
        cls = self.imported(fields.get("__module__", "__main__"), name)
        self.open_definitions += 1
        return cls

    def end_definition(self, *_: Any) -> None:
        self.open_definitions -= 1

    def skip(self, *_: Any) -> Any:
        if not self.open_definitions:
            raise pickle.UnpicklingError("it holds the code of a function")
        return self.skip

    def load_build(self) -> None:
        if inspect.isclass(self.stack[-2]) or inspect.isroutine(self.stack[-2]):
            raise pickle.UnpicklingError("it changes a class or a function")
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]

    dispatch = pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build}  # type: ignore[assignment]
