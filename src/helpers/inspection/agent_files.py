"""Open a saved agent, in each of the layouts that people have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from helpers.inspection.manifest import Manifest
from helpers.inspection.nearby import Nearby, list_folder
from helpers.inspection.zoo_run import ZooConfig
from helpers.runtime.files import StrPath, as_path
from helpers.runtime.model_zip import ModelZip, is_unzipped_model
from helpers.runtime.trace import Trace

MAX_NAMED = 5  # files in one message


@dataclass(frozen=True, repr=False)
class AgentFiles:
    """A saved agent, read but not run."""

    path: Path
    about: ModelZip
    manifest: Manifest | None = None
    """Only for a folder from before the zip was the whole agent."""
    nearby: Nearby = field(default_factory=Nearby)

    @cached_property
    def trace(self) -> Trace:
        """What training left in the model."""
        return Trace.of(self.about)

    @cached_property
    def zoo(self) -> ZooConfig:
        """RL Zoo's settings, for a model from one of its runs."""
        is_ours = self.manifest or self.about.record
        return ZooConfig() if is_ours else ZooConfig.beside(self.path, self.nearby)

    @property
    def zoo_if_readable(self) -> ZooConfig:
        """`zoo` for `check`, which works without PyYAML."""
        return self.zoo if find_spec("yaml") else ZooConfig()

    @property
    def wrappers(self) -> list[dict[str, Any]]:
        """The VecEnv wrappers that the model trained under, innermost first."""
        recorded = self.manifest.fields if self.manifest else self.about.record
        steps = recorded.get("wrappers", self.zoo.wrappers)
        if not isinstance(steps, list) or not all(map(_is_whole_step, steps)):
            raise ValueError(f"Cannot read {self.path}: its list of wrappers is damaged.")
        return steps

    def checkpoint_file(self, kind: str) -> Path | None:
        """`CheckpointCallback`'s "vecnormalize" or "replay_buffer" file for this zip, if it exists."""
        match = re.fullmatch(r"(.*)_(\d+_steps)", self.path.stem)
        path = match and self.path.with_name(f"{match[1]}_{kind}_{match[2]}.pkl")
        return path if path and path.is_file() else None


def open_agent(path: StrPath, nearby: Nearby | None = None) -> AgentFiles:
    """Read a folder from `save_agent`, RL Zoo or the Hub, or a model zip."""
    path, nearby = with_zip(path), nearby or Nearby()
    if path.is_dir() and not is_unzipped_model(path):
        manifest = Manifest.of(path)
        named = path / manifest.fields["model"] if manifest else None
        is_old = manifest and manifest.fields["version"] < 3
        path = named if named and (is_old or named.is_file()) else _model_in(path)
    else:
        manifest = Manifest.of(path.parent, path.name)
    if not manifest or manifest.fields["version"] >= 3:
        return AgentFiles(path, ModelZip.read(path), None, nearby)
    if path.is_file() and (about := ModelZip.read(path)).record:  # saved over an older agent
        return AgentFiles(path, about, None, nearby)
    return AgentFiles(path, ModelZip.read(manifest.verified(path.name)), manifest, nearby)


def with_zip(path: StrPath) -> Path:
    """`path`, with the `.zip` that SB3 lets people leave out."""
    path = as_path(path)
    zipped = Path(f"{path}.zip")
    if path.is_file() or not zipped.is_file():
        return path
    return path if path.is_dir() and (Manifest.of(path) or list_folder(path).models) else zipped


def listed(paths: Sequence[object], joint: str = " or ") -> str:
    """Some paths, for a message."""
    more = [f"{len(paths) - MAX_NAMED:,} more"] if len(paths) > MAX_NAMED else []
    return joint.join([*map(str, paths[:MAX_NAMED]), *more])


def _model_in(folder: Path) -> Path:
    found = list_folder(folder)
    final = [path for path in found.models if path.with_suffix("") in found.folders]  # RL Zoo's
    models = final or found.models
    if not models:
        below = [path for each in found.folders for path in list_folder(each).models]
        hint = f" Name one further down: {listed(below)}." if below else ""
        raise FileNotFoundError(f"There is no model zip in {folder}.{hint}")
    if len(models) > 1:
        raise ValueError(f"{folder} holds several models. Name one: {listed(models)}.")
    return models[0]


def _is_whole_step(step: Any) -> bool:
    if not isinstance(step, dict) or not isinstance(step.get("name"), str):
        return False
    stacks = type(step.get("n_stack")) is int and "channels_order" in step
    return stacks or step["name"] != "VecFrameStack" or "custom" in step
