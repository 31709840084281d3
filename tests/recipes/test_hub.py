"""The Hub recipes, with a folder in place of the Hub."""

import base64
import io
import json
import zipfile

import pytest

from tests.recipes.own_env import ON_POLICY, PROJECTS, own
from tests.scripts import attempt, contents, run

huggingface_hub = pytest.importorskip("huggingface_hub")
pytestmark = pytest.mark.slow
REPO = "your-name/ppo-Pendulum-v1"

# autospec holds each call to the real function's signature.
STAND_IN = """
from pathlib import Path
from unittest.mock import patch
import huggingface_hub

HUB = Path("../hub")

def create_repo(api, repo_id, *, private, exist_ok=False):
    (HUB / repo_id).mkdir(parents=True, exist_ok=exist_ok)

def create_commit(api, repo_id, operations, *, commit_message):
    for operation in operations:
        with operation.as_file() as file:
            (HUB / repo_id / operation.path_in_repo).write_bytes(file.read())

def snapshot_download(repo_id, *, revision, allow_patterns):
    assert all((HUB / repo_id / name).exists() for name in allow_patterns)
    return str(HUB / repo_id)

for owner, stand_in in [
    (huggingface_hub.HfApi, create_repo),
    (huggingface_hub.HfApi, create_commit),
    (huggingface_hub, snapshot_download),
]:
    patch.object(owner, stand_in.__name__, autospec=True, side_effect=stand_in).start()
"""
SECRET = "TOKEN = 'hf_secret'\n"
CARELESS = """
model.notes, model.tensorboard_log = TOKEN, str(Path("logs").resolve())
model.ep_info_buffer[0]["customer"] = TOKEN
model.save(FOLDER / "model.zip")
"""


def decoded(name, data):
    """All the bytes in a file, with a zip's members unpacked and its pickles out of base64."""
    if not name.endswith(".zip"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = json.loads(archive.read("data")).values()
        pickles = [each.get(":serialized:", "") for each in entries if isinstance(each, dict)]
        return b"".join([*map(archive.read, archive.namelist()), *map(base64.b64decode, pickles)])


@pytest.mark.parametrize("project", PROJECTS)
def test_what_is_published_scores_the_same_elsewhere(project, folder, tmp_path):
    run(STAND_IN + own("hub_upload", project), folder)
    card = huggingface_hub.ModelCard.load(tmp_path / "hub" / REPO / "README.md")
    assert card.data.library_name == "stable-baselines3" and "Pendulum-v1" in card.data.tags

    (elsewhere := tmp_path / "elsewhere").mkdir()
    expected = run(own("evaluate", project), folder)
    assert run(STAND_IN + own("hub_download", project, TRUSTED=repr(REPO)), elsewhere) == expected
    from_the_zip = own("evaluate", project, MODEL=repr(f"../hub/{REPO}/model.zip"))
    assert run(from_the_zip, elsewhere) == expected
    assert not contents(elsewhere)


def test_a_repository_is_not_replaced(folder, tmp_path):
    (tmp_path / "hub" / REPO).mkdir(parents=True)
    assert "FileExistsError" in attempt(STAND_IN + own("hub_upload"), folder).err


@pytest.mark.parametrize("trusted", ["", "someone/else"])
def test_nothing_is_fetched_until_that_repository_is_trusted(trusted, tmp_path):
    outcome = attempt(STAND_IN + own("hub_download", TRUSTED=repr(trusted)), tmp_path)
    assert outcome.code == 1 and outcome.err.strip().endswith(f'set TRUSTED = "{REPO}".')


def test_no_secret_or_path_is_published(tmp_path):
    (work := tmp_path / "private_project").mkdir()
    schedules = "dict.fromkeys(['learning_rate', 'clip_range'], lambda _: len(TOKEN) * 1e-3)"
    run(SECRET + own("train", OPTIONS=f"{ON_POLICY} | {schedules}") + CARELESS, work)
    run(STAND_IN + own("hub_upload"), work)
    private = decoded("model.zip", contents(work)["agent/model.zip"])
    files = contents(tmp_path / "hub" / REPO)
    public = b"".join(decoded(name, data) for name, data in files.items())
    assert len(files) == 3
    for secret in (b"hf_secret", b"private_project", b"script.py", b'"_last_obs"'):
        assert secret in private and secret not in public


def test_a_policy_that_holds_the_scripts_own_code_is_not_published(tmp_path):
    (work := tmp_path / "work").mkdir()
    kwargs = "dict(activation_fn=lambda: TOKEN and torch.nn.Tanh())"
    text = own("train", OPTIONS=f"{ON_POLICY} | dict(policy_kwargs={kwargs})")
    run(f"import torch\n{SECRET}{text}", work)
    assert "Define it in a module" in attempt(STAND_IN + own("hub_upload"), work).err
    assert not (tmp_path / "hub").exists()
