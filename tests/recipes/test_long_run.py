"""`long_run.py` carries on after a kill, Ctrl-C or a full disk."""

import io
import random
import signal
import sys
import zipfile

import numpy as np
import pytest
import stable_baselines3 as sb3
from filelock import FileLock

from tests.recipes.own_env import OFF_POLICY, ON_POLICY, PROJECTS, env_of, own
from tests.scripts import attempt, contents, run

pytestmark = pytest.mark.slow
RECORD_STARTS = """
reset = Battery.reset
def recording(env, **options):
    obs, info = reset(env, **options)
    if options.get("seed") not in range(3) and env.np_random_seed not in range(3):
        print("start", obs)
    return obs, info
Battery.reset = recording
"""


def load(folder, name, project):
    """One of the run's zips, which must be whole and hold the statistics of its own step."""
    path = folder / "long_run" / name
    model = getattr(sb3, project[:3]).load(path, env_of(project), device="cpu")
    assert round(model.statistics["ret_rms"].count) == model.num_timesteps
    if name == "last.zip" and not project.startswith("PPO"):
        with zipfile.ZipFile(path) as archive, archive.open("buffer") as member:
            model.load_replay_buffer(io.BufferedReader(member), truncate_last_traj=False)
        assert model.replay_buffer.size() * 2 == min(model.num_timesteps, 2000)
    return model


@pytest.mark.parametrize("project", PROJECTS)
def test_it_trains_only_the_steps_that_remain_and_keeps_the_best(project, tmp_path):
    run(own("long_run", project), tmp_path)
    before = contents(tmp_path)
    assert "At step 128 of 128" in run(own("long_run", project), tmp_path)
    assert contents(tmp_path) == before

    run(own("long_run", project, STEPS=256), tmp_path)
    last, best = (load(tmp_path, name, project) for name in ("last.zip", "best.zip"))
    log = np.loadtxt(tmp_path / "long_run/scores.csv", delimiter=",", skiprows=1)
    assert last.num_timesteps == 256 and list(log[:, 0]) == [64, 128, 192, 256]
    assert best.num_timesteps == log[log[:, 1].argmax(), 0]
    assert last.statistics["norm_reward"] == project.startswith("PPO")
    text = own("evaluate", project, MODEL="'long_run/best.zip'") + "print(np.mean(returns))"
    assert float(run(text, tmp_path).split()[-1]) == pytest.approx(log[:, 1].max())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("project", ["PPO", "SAC, HER"])
def test_kills_and_ctrl_c_at_random_moments_lose_nothing_that_was_saved(project, tmp_path):
    often = dict(SAVE_EVERY=1, EVAL_EVERY=1, SEEDS="[0]")  # most of the time goes into saving
    run(own("long_run", project, STEPS=64, **often), tmp_path)
    rng, steps, score = random.Random(0), 64, -np.inf
    for number in range(12):
        send = signal.SIGINT if number % 3 == 2 else signal.SIGKILL
        text = own("long_run", project, STEPS=10**7, **often)
        outcome = attempt(text, tmp_path, send, after=rng.uniform(0, 0.5))
        assert f"At step {steps} " in outcome.out
        assert outcome.code == -send or "KeyboardInterrupt" in outcome.err
        last, best = (load(tmp_path, name, project) for name in ("last.zip", "best.zip"))
        assert last.num_timesteps >= steps
        assert best.scores[-1][1] >= max(score, *(each for _, each in last.scores))
        steps, score = last.num_timesteps, best.scores[-1][1]
    run(own("long_run", project, STEPS=steps + 32, **often), tmp_path)
    logged = [step for step, _ in load(tmp_path, "last.zip", project).scores]
    assert logged == sorted(set(logged)) and logged[-1] == steps + 32
    assert not list(tmp_path.rglob("*.draft"))


@pytest.mark.parametrize(
    "project, name, share", [("PPO", "best", 0.5), ("PPO", "last", 0.5), ("DQN", "last", 0.9)]
)
def test_a_full_disk_leaves_both_files_whole(project, name, share, tmp_path):
    pytest.importorskip("resource")
    run(own("long_run", project), tmp_path)
    before = contents(tmp_path)
    limit = int(share * len(before[f"long_run/{name}.zip"]))
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))\n"
    every = dict(SAVE_EVERY=10**6 if name == "best" else 1, EVAL_EVERY=10**6)
    text = own("long_run", project, STEPS=256, **every)
    text = text.replace("score > best_score", "True")
    assert "File too large" in attempt(full + text, tmp_path).err
    assert contents(tmp_path) == before
    run(text, tmp_path)
    assert load(tmp_path, "last.zip", project).num_timesteps == 256


def test_a_worse_model_does_not_replace_the_best_after_a_restart(tmp_path):
    run(own("long_run"), tmp_path)
    best = contents(tmp_path)["long_run/best.zip"]
    taxed = "lambda: gym.wrappers.TransformReward(Battery(50, 0.1), lambda reward: reward - 100)"
    run(own("long_run", STEPS=256, make_env=taxed), tmp_path)
    assert contents(tmp_path)["long_run/best.zip"] == best


def test_a_seeded_model_meets_new_episodes_and_its_schedule_goes_on(tmp_path):
    rate = "lambda left: print('left', left) or 1e-3 * left"
    text = own("long_run", OPTIONS=f"{ON_POLICY} | dict(seed=100, learning_rate={rate})")
    text = text.replace("\n", "\n" + RECORD_STARTS, 1)
    dying = text.replace("        self.previous = now", "        assert now < 64")
    runs = [attempt(dying, tmp_path).out.splitlines(), run(text, tmp_path).splitlines()]
    first, second = ({line for line in lines if line.startswith("start")} for lines in runs)
    assert len(first) >= 8 and len(second) >= 8 and not first & second
    left = [float(line[5:]) for lines in runs for line in lines if line.startswith("left")]
    assert list(dict.fromkeys(left)) == [1, 0.75, 0.5, 0.25, 0]


def test_dqn_ends_its_exploration_at_the_same_step_when_steps_is_raised(tmp_path):
    options = f"{OFF_POLICY} | dict(exploration_fraction=0.5)"
    for steps in (64, 256):
        run(own("long_run", "DQN", STEPS=steps, OPTIONS=options), tmp_path)
    schedule = load(tmp_path, "last.zip", "DQN").exploration_schedule
    assert [schedule(1 - step / 256) for step in (16, 64)] == pytest.approx([0.525, 0.05])


def test_what_would_spoil_a_run_stops_it_at_the_start(tmp_path):
    def refusal(**settings):
        before = contents(tmp_path)
        outcome = attempt(own("long_run", "SAC, HER", STEPS=256, **settings), tmp_path)
        assert outcome.code == 1 and "At step" not in outcome.out
        assert before.items() - contents(tmp_path).items() <= {("long_run/lock", b"")}
        return outcome.err

    run(own("long_run", "SAC, HER", STEPS=64), tmp_path)
    assert "Set N_ENVS to 2" in refusal(N_ENVS=1)
    assert "spaces do not match" in refusal(make_env="lambda: GoalBattery(50, 0.1, 5.0)")
    last = tmp_path / "long_run/last.zip"
    load(tmp_path, "last.zip", "SAC, HER").save(last, exclude=["scores"])
    assert "another script" in refusal()
    last.unlink()
    assert "another run's files" in refusal()


def test_two_runs_cannot_share_a_folder(tmp_path):
    with FileLock(tmp_path / "long_run/lock"):
        assert "could not be acquired" in attempt(own("long_run"), tmp_path).err
    assert not list(tmp_path.rglob("*.zip"))
