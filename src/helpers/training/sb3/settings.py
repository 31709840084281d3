"""Turn the settings in a model zip into values: as data, from the caller, or not at all."""

import inspect
import io
import pickletools
import sys
from contextlib import suppress
from typing import Any

from stable_baselines3.common.utils import FloatSchedule, LinearSchedule

from helpers.inspection.agent_files import AgentFiles
from helpers.training.sb3.unpickling import unpickle

FOR_PLAYING = {
    "policy_class",
    "policy_kwargs",
    "observation_space",
    "action_space",
    "policy",
    "key",
}
"""What no model plays without. The last two are SBX's, which pickles its weights."""
SCHEDULES = {"learning_rate", "clip_range", "clip_range_vf", "delta_std_schedule"}
# Loading or learning makes these anew. An `env` that is text would make Gymnasium import a module.
_REMADE = {"env", "lr_schedule", "exploration_schedule", "_last_lstm_states"}


class LeftOut(dict[str, Any]):
    """A setting that was not unpickled, as the zip has it. `model.save` writes it back unchanged."""

    def __call__(self, *_: Any) -> float:
        raise ValueError(
            "This model was loaded for playing, without the settings that were code. "
            "To train it, call load_agent with training=True."
        )


def unread(model: Any) -> set[str]:
    """The model's attributes that still hold a file's code, which loading a copy would run."""
    return {name for name, value in vars(model).items() if isinstance(value, LeftOut)}


def read_settings(
    files: AgentFiles, cls: type, given: dict[str, Any], training: bool, trust: bool
) -> tuple[dict[str, Any], dict[str, LeftOut]]:
    """The model's attributes, and the entries that were left out because the job can do without."""
    needed = set(FOR_PLAYING)
    if training:
        needed |= for_training(cls)
    values, left_out = dict(given), {}
    for name in [name for name in files.about.data if name not in _REMADE | set(given)]:
        try:
            values[name] = _read(files, name, given, training, trust)
        except ValueError as error:
            if name in needed:
                can_trust = not trust and not _is_foreign_bytecode(files, name)
                raise ValueError(
                    f"Cannot load {name} from {files.path}: {error}. Pass it as custom_objects="
                    f"{{{name!r}: ...}}{', or trust=True to run the code' if can_trust else ''}."
                ) from None
            if not name.startswith("ep_"):  # logs of episodes, which may start anew
                left_out[name] = LeftOut(files.about.data[name])
    return values, left_out


def for_training(cls: type) -> set[str]:
    """The settings that shape training: whatever the algorithm's constructors take."""
    constructors = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
    return SCHEDULES.union(*(inspect.signature(each).parameters for each in constructors))


def _read(files: AgentFiles, name: str, given: dict[str, Any], training: bool, trust: bool) -> Any:
    about, argument = files.about, name.removesuffix("_schedule")
    if name in SCHEDULES and argument in given:
        return FloatSchedule(given[argument])
    if training and name in about.record.get("left_out", ()):
        raise ValueError("it was code, and the package has SB3's default in its place")
    if not (pickled := about.pickled(name)):
        return about.data[name]
    try:
        return unpickle(io.BytesIO(pickled), trust and not _is_foreign_bytecode(files, name))
    except ValueError:
        if name not in SCHEDULES or (value := _schedule(pickled, files, argument)) is None:
            raise
        return value if name == argument else FloatSchedule(value)


def _schedule(pickled: bytes, files: AgentFiles, argument: str) -> Any:
    """A schedule that is stored as code, where data tells its values."""
    if b"constant_fn.<locals>.func" in pickled:  # before 2.7, SB3 wrapped each number in this
        numbers = [arg for op, arg, _ in pickletools.genops(pickled) if op.name == "BINFLOAT"]
        if len(numbers) == 1:
            return numbers[0]
    written = str(files.zoo.settings.get(argument))
    with suppress(ValueError):
        start = float(written.removeprefix("lin_"))  # RL Zoo's "lin_3e-4" falls from there to 0
        return LinearSchedule(start, 0.0, 1.0) if written.startswith("lin_") else start
    return None


def _is_foreign_bytecode(files: AgentFiles, name: str) -> bool:
    """Whether a schedule is a lambda from another Python, which would crash this one."""
    is_other_python = files.about.python != "{}.{}".format(*sys.version_info)
    return name in SCHEDULES and is_other_python and b"cloudpickle" in files.about.pickled(name)
