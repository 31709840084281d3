"""RL Zoo's `config.yml`, read as data. It needs PyYAML, and evaluates nothing in the file."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from helpers.inspection.nearby import MAX_FOLDERS, Nearby
from helpers.runtime.extras import needs_extra
from helpers.runtime.files import read_limited

CONFIG = "config.yml"


@dataclass(frozen=True)
class ZooConfig:
    """The settings of a Zoo run. Empty for a model that is not from one."""

    settings: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    """Where `config.yml` lies, and with it the run's statistics."""

    @classmethod
    def beside(cls, model: Path, nearby: Nearby) -> "ZooConfig":
        """The settings in `<run>/<env>/`, or beside the model, as on the Hub."""
        places = [model.with_suffix(""), model.parent]
        below = nearby.listing(model.parent).folders[:MAX_FOLDERS]
        in_run = [p for p in below if os.path.isfile(p / CONFIG) and not nearby.listing(p).models]
        if len(in_run) == 1:
            places += in_run  # for best_model.zip and the checkpoints
        for place in places:
            settings = _load(place / CONFIG) if (place / CONFIG).is_file() else None
            if isinstance(settings, dict) and _ZOO_KEYS & set(settings):  # not some other tool's
                return cls(settings, place)
        return cls()

    @property
    def normalizes(self) -> bool | None:
        """Whether the run normalized observations. `None` if this is no Zoo run."""
        if not self.settings:
            return None
        value = self.settings.get("normalize")  # true, a dict, or a dict written as Python
        if isinstance(value, dict):
            return bool(value.get("norm_obs", True))
        return bool(value) and not (
            isinstance(value, str) and re.search(r"norm_obs\W+False", value)
        )

    @property
    def env_wrappers(self) -> list[str]:
        """The class names of the Gymnasium wrappers."""
        return [name for name, _ in self._classes("env_wrapper")]

    @property
    def wrappers(self) -> list[dict[str, Any]]:
        """The VecEnv wrappers in the order in which the Zoo adds them, as a manifest has them."""
        steps: list[dict[str, Any]] = []
        for name, options in self._classes("vec_env_wrapper"):
            if name == "VecFrameStack" and type(options.get("n_stack")) is int:
                steps.append({"name": name, "channels_order": None} | options)
            elif name == "VecTransposeImage":
                steps.append({"name": name})
            elif name not in ("VecMonitor", "VecCheckNan"):
                steps.append({"name": name, "custom": True})
        steps.append({"name": "VecNormalize"})
        if type(frames := self.settings.get("frame_stack")) is int and frames > 0:
            steps.append({"name": "VecFrameStack", "n_stack": frames, "channels_order": None})
        return steps

    def _classes(self, key: str) -> list[tuple[str, dict[str, Any]]]:
        """The setting is a class, or a list of classes and of {class: its arguments}."""
        value: Any = self.settings.get(key) or []
        found = []
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, str | dict):
                raise ValueError(f"The {key} in {CONFIG} is not a list of classes.")
            classes: dict[Any, Any] = entry if isinstance(entry, dict) else {entry: {}}
            for path, options in classes.items():
                name = str(path).rpartition(".")[2]
                found.append((name, options if isinstance(options, dict) else {}))
        return found


_ZOO_KEYS = {"n_timesteps", "normalize", "frame_stack", "env_wrapper", "vec_env_wrapper"}


def _load(path: Path) -> Any:
    with needs_extra(f"Reading RL Zoo's {CONFIG}"):
        import yaml

    class Loader(yaml.SafeLoader):
        """The Zoo writes Python tags, which become plain data here."""

    def as_data(loader: Loader, tag: str, node: Any) -> Any:
        if tag == "object/apply:collections.OrderedDict":
            return dict(*loader.construct_sequence(node, deep=True))
        return tag.partition(":")[2]  # the name of a class or a function

    Loader.add_multi_constructor("tag:yaml.org,2002:python/", as_data)
    Loader.add_multi_constructor("!", as_data)
    try:
        return yaml.load(read_limited(path), Loader)
    except (yaml.YAMLError, TypeError, RecursionError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
