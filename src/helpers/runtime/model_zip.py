"""What an SB3 model zip says about itself, read without running any of it."""

import base64
import io
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from helpers.runtime import inert_pickle, staleness
from helpers.runtime.files import MAX_BYTES, StrPath, as_path, explaining, parse_json, wrong_kind
from helpers.runtime.spaces import Space, describe_space

MAX_UNPACKED = 4 * MAX_BYTES  # the most that is unpacked to repair or to test a zip

# The first setting here that a zip has tells which algorithm wrote it.
_SIGNATURES = {
    "_last_lstm_states": "RecurrentPPO",
    "cg_max_steps": "TRPO",
    "n_delta": "ARS",
    "top_quantiles_to_drop_per_net": "TQC",
    "clip_range": "PPO",
    "gae_lambda": "A2C",
    "exploration_fraction": "DQN",
    "target_entropy": "SAC",
    "target_policy_noise": "TD3",
}
_POLICY_MODULES = {
    "recurrent": "RecurrentPPO",
    "maskable": "MaskablePPO",
    "qrdqn": "QRDQN",
    "crossq": "CrossQ",
}

# A pickle that names nothing but these holds no code. Each pattern is "module name".
_DATA = re.compile(
    r"numpy(\.\w+)* (_reconstruct|_frombuffer|scalar|ndarray|dtype|__\w+_ctor|Generator|PCG64"
    r"|SeedSequence|__pyx_unpickle_SeedSequence)"
    r"|collections (deque|OrderedDict)|_codecs encode|copyreg _reconstructor|builtins object"
    r"|gym(nasium)?\.(spaces\.\w+ [A-Z]\w+|utils\.seeding RandomNumberGenerator(\._generator_ctor)?)"
    r"|torch\.(nn\.modules|optim)\.\w+ [A-Z]\w+|torch\._utils _rebuild_tensor_v2"
    r"|(stable_baselines3|sb3_contrib|sbx)\.(\w+\.)+(policies|torch_layers|buffers|her_replay_buffer"
    r"|goal_selection_strategy|noise|type_aliases|running_mean_std|utils|rmsprop_tf_like) [A-Z]\w+"
)


@dataclass(frozen=True, repr=False)
class ModelZip:
    """The `data` entry of a model zip: the settings as JSON, with some values pickled inside."""

    path: Path
    data: dict[str, Any]
    python: str | None
    """The Python release that saved it, such as "3.11", where the zip says."""
    content: bytes
    """The zip, laid out as `model.save` wrote it."""

    @classmethod
    def read(cls, path: StrPath, content: bytes | None = None) -> "ModelZip":
        """Read the model at `path`, even unzipped or zipped again, or `content` if it is at hand."""
        path = as_path(path)
        if content is None and not (path.is_file() or is_unzipped_model(path)):
            if path.is_dir():
                raise ValueError(f"{path} is a folder. Name the model zip in it.")
            raise FileNotFoundError(f"There is no model file at {path}. Check the path.")
        content = _read_bytes(path) if content is None else content
        try:
            content = _as_sb3_wrote_it(content)
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                data = parse_json(_entry(archive, "data"))
                python = re.search(rb"Python: (\d+\.\d+)", _entry(archive, "system_info.txt"))
            if not isinstance(data, dict) or "policy_class" not in data:
                raise ValueError("its data entry names no policy")
            staleness.record_of(data.get)
        except ValueError as error:
            raise ValueError(f"Cannot read a model from {path}: {error}.") from None
        except Exception:  # zipfile has no one error for damage
            raise ValueError(
                f"Cannot read a model from {path}: it is truncated or damaged. Copy or download "
                "it again. If its save was cut short, go back to an earlier checkpoint."
            ) from None
        return cls(path, data, python[1].decode() if python else None, content)

    @property
    def record(self) -> dict[str, Any]:
        """What the package noted in the model, such as its wrappers. Empty for a plain SB3 zip."""
        return staleness.record_of(self.data.get)

    @cached_property
    def code(self) -> dict[str, str]:
        """The settings whose pickle holds or calls code, each with the first such name in it."""
        found = {}
        for name in self.data:
            try:
                used = inert_pickle.names_in(raw) if (raw := self.pickled(name)) else []
            except ValueError:
                used = ["unreadable"]
            if others := [each for each in used if not _DATA.fullmatch(each)]:
                found[name] = others[0].replace(" ", ".")
        return found

    def damaged_weights(self) -> str | None:
        """What the zip's own checksums show to be wrong with the weights."""
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            if not any(name.endswith(".pth") for name in archive.namelist()):
                return "it holds no weights"
            if sum(info.file_size for info in archive.infolist()) > MAX_UNPACKED:
                return None
            try:
                name = archive.testzip()
            except Exception as error:  # zipfile has no one error for damage
                return f"its weights are damaged ({error})"
        return f"its entry {name} is damaged" if name else None

    @property
    def algorithm(self) -> str | None:
        """The name of the SB3, sb3-contrib or SBX class that can load this zip."""
        for part, name in _POLICY_MODULES.items():
            if self._policy_module.startswith(("sb3_contrib", "sbx.")):
                if part in self._policy_module:
                    return name
        if self.data.get("policy_delay") == 1 and self.data.get("target_noise_clip") == 0:
            return "DDPG"
        return next((name for key, name in _SIGNATURES.items() if key in self.data), None)

    @property
    def from_sbx(self) -> bool:
        """Whether SBX wrote it. Its classes have the same names as SB3's."""
        return self._policy_module.startswith("sbx.") or b"jax" in self.pickled("key")

    @property
    def from_gym(self) -> bool:
        """Whether its spaces are those of `gym`, which Gymnasium replaced in SB3 2.0."""
        return b"gym.spaces" in self.pickled("observation_space")

    @property
    def _policy_module(self) -> str:
        policy = self.data["policy_class"]
        return str(policy.get("__module__", "")) if isinstance(policy, dict) else ""

    def pickled(self, name: str) -> bytes:
        """The pickle stored for the setting `name`. Empty if the setting is plain JSON."""
        entry = self.data.get(name)
        text = entry.get(":serialized:") if isinstance(entry, dict) else None
        return base64.b64decode(text) if isinstance(text, str) else b""

    def value(self, name: str) -> Any:
        """A setting as plain JSON or, if it is pickled, as arrays and inert records."""
        return inert_pickle.load(raw) if (raw := self.pickled(name)) else self.data.get(name)

    def space(self, name: str) -> Space | None:
        """The "observation_space" or the "action_space"."""
        with explaining(f"Cannot read the {name} in {self.path}"):
            return describe_space(inert_pickle.load(self.pickled(name)))


def is_unzipped_model(path: Path) -> bool:
    """Whether `path` is a folder with the entries of a model zip, as Safari leaves a download."""
    return (path / "data").is_file() and (path / "policy.pth").is_file()


def is_hidden(name: str) -> bool:
    """Whether a file or folder is of the kind that people do not see, such as macOS's `._` files."""
    return name.startswith((".", "__MACOSX"))


def _read_bytes(path: Path) -> bytes:
    if path.is_dir():
        return _zipped({each.name: each.read_bytes() for each in path.iterdir() if each.is_file()})
    with path.open("rb") as file:
        head = file.read(1024)
        return head + file.read() if head.startswith(b"PK") else head


def _as_sb3_wrote_it(content: bytes) -> bytes:
    """Undo what zipping a model again adds: a top folder, and macOS's hidden entries."""
    if not content.startswith(b"PK"):
        order = "it is not a zip. The model comes first, and the statistics after it"
        raise ValueError(wrong_kind(content[:1024]) or order)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        paths = {PurePosixPath(i.filename): i for i in archive.infolist() if not i.is_dir()}
        kept = {path: i for path, i in paths.items() if not any(map(is_hidden, path.parts))}
        tops = [path.parent for path in kept if path.name == "data"]
        if any(path.name == "parameter_list" for path in kept):
            raise ValueError(
                "it is from Stable-Baselines 2, which used TensorFlow. SB3 cannot load it: "
                "use the package stable-baselines, or train again"
            )
        if not kept:
            raise ValueError("it is empty, as a model.save that failed leaves it. Save again")
        if len(tops) != 1:
            raise ValueError("it is a zip, but not one that model.save wrote. Unpack it")
        if kept == paths and not tops[0].parts:
            return content
        if sum(info.file_size for info in kept.values()) > MAX_UNPACKED:
            raise ValueError("it was zipped again, and is too large to repair. Unpack it")
        return _zipped({p.name: archive.read(i) for p, i in kept.items() if p.parent == tops[0]})


def _zipped(entries: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return packed.getvalue()


def _entry(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        return b""
    info = archive.getinfo(name)
    is_plain = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if info.file_size > MAX_BYTES or not is_plain:
        raise ValueError(
            f"its {name} entry is over the limit of {MAX_BYTES // 2**20} MiB, or oddly compressed"
        )
    with archive.open(name) as entry:
        return entry.read(info.file_size)
