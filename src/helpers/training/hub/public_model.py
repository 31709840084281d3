"""Write a model's zip with only what is fit to publish."""

import io
import json
import re
import zipfile
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import data_to_json

from helpers.runtime.model_zip import ModelZip
from helpers.runtime.staleness import RECORD
from helpers.training.sb3.settings import FOR_PLAYING, for_training, unread

_PRIVATE = ("tensorboard_log", "start_time", "_last_", "ep_")  # paths, and data from training
# Beside a pickle SB3 lists the object's attributes as text. These are what readers need of that.
_ENTRY_FIELDS = (":type:", ":serialized:", "__module__")


def library_class(model: BaseAlgorithm) -> type[BaseAlgorithm]:
    """The model's class, or for a user's subclass the library class that it extends."""
    libraries = ("stable_baselines3.", "sb3_contrib.", "sbx.")
    return next(cls for cls in type(model).__mro__ if cls.__module__.startswith(libraries))


def write_public_model(agent: BaseAlgorithm, path: Path, include: set[str]) -> ModelZip:
    """Keep what playing needs, the algorithm's plain settings, and the attributes in `include`.

    :param agent: a copy of the model, which is changed.
    """
    agent.__class__ = cls = library_class(agent)
    agent.save(saved := io.BytesIO())
    about, data = ModelZip.read(path, saved.getvalue()), {}
    defaults = vars(cls(agent.policy_class, None, _init_setup_model=False))  # type: ignore[call-arg]
    # A class of the user's is replaced by SB3's, and so are its arguments.
    code, include = {*about.code, *unread(agent)}, include - unread(agent)
    replaced = code | {name.replace("_class", "_kwargs") for name in code}
    left_out = set(about.record.get("left_out", ()))
    needed = {*FOR_PLAYING, "n_envs", RECORD}
    if about.record["normalized"]:  # otherwise an attribute of this name is the user's own
        needed.add("statistics")
    for name, entry in about.data.items():
        is_needed = name in needed
        if is_needed and name not in include and b"cloudpickle" in about.pickled(name):
            raise ValueError(
                f"The model's {name} holds code, which would be published with its file's path and "
                f"every global that it names. Import it from a module, or pass include=[{name!r}]."
            )
        if is_needed or name in include:
            data[name] = entry
        elif name in defaults and (name in replaced or name.startswith(_PRIVATE)):
            data |= json.loads(data_to_json({name: defaults[name]}))
            left_out |= {name} & replaced & for_training(cls)
        elif name in defaults:
            data[name] = entry
    for name in filter(about.pickled, data):
        if isinstance(data[name], dict) and ":serialized:" in data[name]:
            data[name] = {key: data[name][key] for key in _ENTRY_FIELDS if key in data[name]}
    data[RECORD] |= {"left_out": sorted(left_out)}
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as public:
        system = re.sub(rb"- OS:.*\n", b"", source.read("system_info.txt"))
        changed = {"data": json.dumps(data, indent=4).encode(), "system_info.txt": system}
        for name in source.namelist():
            public.writestr(name, changed.get(name) or source.read(name))
    return ModelZip.read(path)
