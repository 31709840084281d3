"""The files that the page offers, written for plain SB3 although SB3 is not in the browser."""

import base64
import io
import json
import pickle
import zipfile
from typing import Any

import numpy as np

from helpers.inspection.agent_files import AgentFiles
from helpers.runtime import staleness
from helpers.runtime.moments import Moments
from helpers.runtime.statistics import FLAGS, NUMBERS, Statistics

_HOMES = {
    "RunningMeanStd": "stable_baselines3.common.running_mean_std",
    "VecNormalize": "stable_baselines3.common.vec_env.vec_normalize",
}


class RunningMeanStd:
    """Is pickled in place of SB3's class."""

    def __init__(self, moments: Moments) -> None:
        self.mean, self.var, self.count = moments.mean.copy(), moments.var.copy(), moments.count


class VecNormalize:
    """Is pickled in place of SB3's class. It has no spaces, so it takes those of its env."""

    def __init__(self, stats: Statistics) -> None:
        vars(self).update(_attributes(stats), old_obs=np.array([]), old_reward=np.array([]))


def as_pickle(stats: Statistics) -> bytes:
    """A file for `VecNormalize.load`."""
    return _pickled(VecNormalize(stats))


def with_statistics_inside(files: AgentFiles, stats: Statistics) -> bytes:
    """The model's zip with the attribute `statistics`. Every other entry stays as it is."""
    text = base64.b64encode(_pickled(_attributes(stats))).decode()
    record = files.about.record | {
        "format": staleness.FORMAT,
        "version": staleness.VERSION,
        "normalized": True,
        "stamp": staleness.stamp(files.about.value, stats.returns.count),
    }
    if files.manifest:
        record["wrappers"] = files.wrappers
    added = {"statistics": {":type:": str(dict), ":serialized:": text}, staleness.RECORD: record}
    source = zipfile.ZipFile(io.BytesIO(files.about.content))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("data", json.dumps(files.about.data | added, indent=4))
        for name in source.namelist():
            if name != "data":
                archive.writestr(name, source.read(name))
    return packed.getvalue()


def _attributes(stats: Statistics) -> dict[str, Any]:
    running = {key: RunningMeanStd(moments) for key, moments in stats.moments.items()}
    return {
        "obs_rms": running.get(None, running or None),
        "ret_rms": RunningMeanStd(stats.returns),
        "norm_obs_keys": [key for key in running if key is not None] or None,
        **{name: getattr(stats, name) for name in (*NUMBERS, *FLAGS)},
    }


def _pickled(value: Any) -> bytes:
    """Protocol 3 spells a class as plain text, so the stand-ins can be given SB3's modules."""
    data = pickle.dumps(value, protocol=3)
    for name, home in _HOMES.items():
        data = data.replace(f"c{__name__}\n{name}\n".encode(), f"c{home}\n{name}\n".encode())
    return data
