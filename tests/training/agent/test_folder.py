"""A save loses nothing: not when it is killed, and not when the folder holds other work."""

import errno
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from helpers import Normalizer, load_agent, package_agent, save_agent
from tests.agents import bare, small

WRITERS = {
    "save_agent": save_agent,
    "package_agent": lambda model, folder: package_agent(model, bare(), folder, n_eval_episodes=1),
}


@pytest.fixture(scope="module")
def models():
    return [small(PPO, VecNormalize(bare()), steps, n_epochs=1) for steps in (16, 32)]


def steps_of_whole_agent(folder):
    model, venv = load_agent(folder, bare())
    assert round(venv.ret_rms.count) == model.num_timesteps
    for path in folder.glob("vec*.pkl"):  # what plain SB3 would find must be a pair too
        assert Normalizer.load(path).count == venv.obs_rms.count
    return model.num_timesteps


def names(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_kill_at_any_point_leaves_a_whole_agent_that_can_be_replaced(
    writer, models, tmp_path, monkeypatch
):
    write, folder, moments = WRITERS[writer], tmp_path / "agent", []

    def after_copying_the_folder(operation):
        def copy_and_run(*arguments, **options):
            if any(os.path.dirname(str(each)) == str(folder) for each in arguments):
                moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
            return operation(*arguments, **options)

        return copy_and_run

    write(models[0], folder)
    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, after_copying_the_folder(getattr(os, name)))
        write(models[1], folder)
    found = [steps_of_whole_agent(each) for each in (*moments, folder)]
    assert found == sorted(found) and found.count(16) > 2 and found.count(32) > 1
    for cut_short in moments[found.index(32) - 1 :][:2]:
        assert steps_of_whole_agent(write(models[1], cut_short)) == 32
    assert writer == "save_agent" or not any(list(each.glob(".*")) for each in moments)


def test_a_full_disk_leaves_the_folder_as_it_was(models, tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = sorted(save_agent(models[0], tmp_path).iterdir())
    monkeypatch.setattr(VecNormalize, "save", no_room)
    with pytest.raises(OSError, match="No space"):
        save_agent(models[1], tmp_path)
    assert steps_of_whole_agent(tmp_path) == 16 and sorted(tmp_path.iterdir()) == before


def test_only_the_runs_own_past_is_replaced(tmp_path, capsys):
    model = small(SAC, VecNormalize(bare()), 26)
    (tmp_path / "notes.txt").write_text("mine")
    save_agent(model, tmp_path, replay_buffer=True)
    early = load_agent(tmp_path, bare())[0]
    resumed = load_agent(tmp_path, bare(), training=True)[0].learn(4, reset_num_timesteps=False)
    save_agent(resumed, tmp_path)
    files = ["agent.json", "model.zip", "notes.txt", "replay_buffer.pkl", "vecnormalize.pkl"]
    assert names(tmp_path) == files and not capsys.readouterr().out

    save_agent(early, tmp_path)
    assert "earlier-1" in capsys.readouterr().out
    aside = load_agent(tmp_path / "earlier-1", bare(), training=True)[0]
    assert (aside.num_timesteps, aside.replay_buffer.size()) == (30, 13)
    save_agent(small(PPO, bare(), 16, n_epochs=1), tmp_path)
    assert names(tmp_path) == ["agent.json", "earlier-1", "earlier-2", "model.zip", "notes.txt"]
    assert steps_of_whole_agent(tmp_path / "earlier-2") == 26


def test_a_fuller_replay_buffer_is_set_aside(tmp_path):
    save_agent(model := small(SAC, VecNormalize(bare()), 26), tmp_path, replay_buffer=True)
    save_agent(model.learn(4, reset_num_timesteps=False), tmp_path, replay_buffer=True)
    save_agent(model, tmp_path)
    assert not list(tmp_path.glob("earlier*"))
    save_agent(load_agent(tmp_path, bare())[0], tmp_path, replay_buffer=True)  # an empty one
    assert load_agent(tmp_path / "earlier-1", bare(), training=True)[0].replay_buffer.size() == 15


def test_two_runs_from_one_file_are_two_runs_and_statistics_are_never_dropped(models, tmp_path):
    start = save_agent(models[0], tmp_path / "start")
    for steps in (16, 32):
        model = load_agent(start, bare(), training=True)[0].learn(steps, reset_num_timesteps=False)
        folder = save_agent(model, tmp_path / "tuned")
    assert steps_of_whole_agent(folder / "earlier-1") == 32
    with pytest.warns(UserWarning, match="stats="):
        save_agent(model, folder, stats=False)
    assert steps_of_whole_agent(folder / "earlier-2") == 48


@pytest.mark.parametrize("name", ["model.zip", "vecnormalize.pkl", "agent.json"])
@pytest.mark.parametrize("over_ours", [False, True])
def test_a_file_of_the_users_is_set_aside(name, over_ours, models, tmp_path):
    if over_ours:
        save_agent(models[0], tmp_path)
    (tmp_path / name).write_text("mine")
    assert steps_of_whole_agent(save_agent(models[0], tmp_path)) == 16
    assert (tmp_path / "earlier-1" / name).read_text() == "mine"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_replaced_file_keeps_its_permissions(writer, models, tmp_path):
    paths = [tmp_path / name for name in names(WRITERS[writer](models[0], tmp_path))]
    for path in paths:
        path.chmod(0o600)
    WRITERS[writer](models[1], tmp_path)
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}


def test_the_later_of_two_kinds_of_writer_is_the_one_that_is_loaded(models, tmp_path):
    hidden = save_agent(models[0], tmp_path).joinpath("model.zip").rename(tmp_path / ".hidden")
    WRITERS["package_agent"](models[1], tmp_path)
    hidden.rename(tmp_path / "model.zip")  # as earlier releases left such a folder
    assert load_agent(tmp_path, bare())[0].num_timesteps == 32
    save_agent(small(PPO, VecNormalize(bare()), 48, n_epochs=1), tmp_path)
    assert load_agent(tmp_path, bare())[0].num_timesteps == 48


@pytest.mark.parametrize("place", [".", "logs/best"])
def test_no_package_goes_where_a_private_zip_would_be_uploaded_with_it(place, models, tmp_path):
    save_agent(models[0], tmp_path / place)
    before = names(tmp_path)
    with pytest.raises(ValueError, match="model.zip may hold.*folder of its own"):
        package_agent(models[0], bare(), tmp_path, n_eval_episodes=1, overwrite=True)
    assert names(tmp_path) == before


def test_two_forks_that_plain_sb3_loaded_both_survive(models, tmp_path):
    start = save_agent(models[0], tmp_path / "start")
    for steps in (16, 32):
        model = PPO.load(start / "model.zip", venv := VecNormalize(bare()))
        vars(venv).update(model.statistics)
        folder = save_agent(model.learn(steps, reset_num_timesteps=False), tmp_path / "tuned")
    assert [steps_of_whole_agent(each) for each in (folder / "earlier-1", folder)] == [32, 48]


def test_two_writers_take_turns(models, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda model: [save_agent(model, tmp_path) for _ in range(3)], models))
    assert steps_of_whole_agent(tmp_path) in (16, 32)
