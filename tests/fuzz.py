"""Feed damaged samples to the file readers: `python tests/fuzz.py CASES [SEED]`.

Each case must load or raise ValueError, in 2 s of CPU time and 1 GiB of address space.
"""

import base64
import io
import json
import os
import random
import re
import resource
import signal
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from helpers import Normalizer, Policy
from helpers.inspection.check import check_files, check_path
from helpers.runtime.model_zip import ModelZip

SAMPLES = Path(__file__).parent / "samples"
POLICY = SAMPLES / "policy_v2.npz"
PIECES = [b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0" * 8, b"(", b"]", b"}", b"2", b"h\x03", b"\x85"]
VALUES = [b"null", b"[]", b"{}", b"-1", b"1e999", b'"inf"', b'"a"', b"true", b"9" * 400, b"[[1],2]"]


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, kind = rng.randrange(len(data) + 1), rng.randrange(5)
        values = list(re.finditer(rb'(?<=: )("[^"]*"|\[[^][{}]*\]|[\w.+-]+)', bytes(data)))
        if data[:1] == b"{" and values and kind:
            data[slice(*rng.choice(values).span())] = rng.choice(VALUES)
        elif kind == 0:
            del data[at : at + rng.choice([1, 8, 10_000])]
        elif kind == 1:
            piece = rng.choice(PIECES)
            data[at : at + rng.choice([0, len(piece)])] = piece
        elif kind == 2:
            start = rng.randrange(len(data) + 1)
            data[at:at] = data[start : start + 40]
        else:
            data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def check(model, stats):
    """`vecnorm check` gives a verdict on anything, so this may raise nothing at all."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project", "run")).mkdir(parents=True)
        with zipfile.ZipFile(folder / "model.zip", "w") as archive:
            archive.writestr("data", model)
            archive.writestr("policy.pth", b"")
        (folder / "stats.pkl").write_bytes(stats)
        try:
            return check_path(folder), check_files(folder / "model.zip", folder / "stats.pkl")
        except ValueError as error:
            raise AssertionError("check gave no verdict") from error


def check_with_pickle(raw, name, model, stats):
    """Damage inside one setting's pickle, which base64 would otherwise stop at the door."""
    entry = {name: {":serialized:": base64.b64encode(raw).decode()}}
    return check(json.dumps(json.loads(model) | entry), stats)


def read_policy(data, entry):
    """Damage inside one entry, which a zip's checksum would otherwise stop at the door."""
    packed = io.BytesIO()
    with zipfile.ZipFile(POLICY) as source, zipfile.ZipFile(packed, "w") as archive:
        for name in source.namelist():
            if name != entry:
                archive.writestr(name, source.read(name))
            elif name == "header.npy":
                with archive.open(name, "w") as file:
                    np.save(file, np.frombuffer(data, np.uint8))
            else:
                archive.writestr(name, data)
    return Policy.from_bytes(packed.getvalue())


def out_of_time(*_):
    sys.exit("A case ran out of time.")


def main(cases, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    signal.signal(signal.SIGPROF, out_of_time)
    warnings.simplefilter("error")
    stats = [
        *sorted(SAMPLES.rglob("old_sb3/*/*.pkl")),
        *sorted(SAMPLES.glob("normalizer_v*.json")) * 5,
    ]
    sources = [(Normalizer.from_bytes, path.read_bytes()) for path in stats]
    for path in (*sorted(SAMPLES.rglob("old_sb3/*/*/*.zip")), SAMPLES / "agent_v3" / "model.zip"):
        model, pkl = (
            zipfile.ZipFile(path).read("data"),
            next(path.parent.glob("*.pkl")).read_bytes(),
        )
        sources += [(partial(check, stats=pkl), model), (partial(check, model), pkl)]
        for name in ("_last_obs", "observation_space", "statistics"):
            if raw := ModelZip.read(path).pickled(name):
                sources.append((partial(check_with_pickle, name=name, model=model, stats=pkl), raw))
    sources += [(Policy.from_bytes, POLICY.read_bytes())] * 3
    sources += [(partial(read_policy, entry="header.npy"), np.load(POLICY)["header"].tobytes())] * 6
    for name in ("std.npy", "layer0.weight.npy"):
        sources.append((partial(read_policy, entry=name), zipfile.ZipFile(POLICY).read(name)))
    outcomes = Counter()
    for case in range(cases):
        rng = random.Random(f"{seed}-{case}")
        read, data = rng.choice(sources)
        signal.setitimer(signal.ITIMER_PROF, 2)
        try:
            read(damage(data, rng))
            outcomes["loaded"] += 1
        except ValueError:
            outcomes["refused"] += 1
        except BaseException as error:
            error.add_note(f"Case {case} of seed {seed}")
            raise
    assert len(outcomes) == 2
    assert not {"torch", "gym", "gymnasium", "stable_baselines3"} & set(sys.modules)
    print(dict(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
