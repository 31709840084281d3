"""What release 0.1.0's users wrote and stored keeps working. The samples were made by its code."""

import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest

from helpers import Normalizer

SAMPLES = Path(__file__).parent / "samples"
# The documented names, with their positional parameters and their keyword-only ones.
RELEASED = json.loads((SAMPLES / "released_names.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_name_keeps_its_path_and_its_parameters(name):
    found, (positional, keywords) = pkgutil.resolve_name(name), RELEASED[name]
    if positional or keywords:
        signature = inspect.signature(found)
        assert list(signature.parameters)[: len(positional)] == positional
        signature.bind(*positional, **dict.fromkeys(keywords))


def test_pickles_of_a_normalizer_and_a_policy_open_and_act_as_they_did(tmp_path):
    stored = pickle.loads((SAMPLES / "pickles_v1.pkl").read_bytes())
    obs, actions = np.load(SAMPLES / "policy_v1_expected.npz").values()
    stored["policy"].reset()
    np.testing.assert_allclose(stored["policy"](obs), actions, atol=1e-5)
    old, new = stored["normalizer"], Normalizer.load(SAMPLES / "normalizer_v1.json")
    ones = {key: np.ones(shape) for key, shape in new.shapes.items()}
    np.testing.assert_equal(old(ones), new(ones))
    old.save(tmp_path / "stats.json")
    np.testing.assert_equal(Normalizer.load(tmp_path / "stats.json").mean, new.mean)
