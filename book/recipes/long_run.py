"""Train for as long as it takes. Run this again, and it carries on."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile

import gymnasium as gym
import stable_baselines3 as sb3
from filelock import FileLock  # torch installs it
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

STEPS, SAVE_EVERY, EVAL_EVERY = 1_000_000, 10_000, 50_000  # all in env steps
ALGO, N_ENVS = sb3.PPO, 4
OPTIONS = dict(n_steps=512) if ALGO is sb3.PPO else {}  # the algorithm's
SETTINGS = dict(gamma=0.95)  # VecNormalize's
SEEDS = range(10)  # one evaluation episode for each
FOLDER = Path("long_run")


def make_env() -> gym.Env:
    """One env, such as MyEnv(prices, fee=0.01). Its episodes must end."""
    return gym.make("Pendulum-v1")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    draft = path.with_suffix(".draft")
    try:
        with open(draft, "w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def save_last() -> None:
    """Save all that the next start needs, in one file."""
    with replacing(last) as file:
        model.save(file)
        if off_policy:
            with ZipFile(file, "a") as archive:
                member = archive.open("buffer", "w", force_zip64=True)
                with io.BufferedWriter(member) as writer:
                    model.save_replay_buffer(writer)
    with replacing(FOLDER / "scores.csv") as file:
        rows = [f"{step},{score}\n" for step, score in model.scores]
        file.write("".join(["step,return\n", *rows]).encode())


def evaluate() -> None:
    """Score the model on the same episodes each time, and keep the best."""
    global best_score
    score = 0.0
    for seed in SEEDS:
        eval_env.seed(seed)
        score += float(evaluate_policy(model, eval_env, 1)[0]) / len(SEEDS)
    model.scores.append((model.num_timesteps, score))
    print(f"Step {model.num_timesteps}: return {score:.2f}", flush=True)
    if score > best_score:
        with replacing(best) as file:
            model.save(file)
        best_score = score


class Keep(BaseCallback):
    """Evaluate and save between rollouts, when no step awaits its update."""

    def _on_training_start(self) -> None:
        self.previous = model.num_timesteps
        if not last.exists():
            save_last()  # find out now if it cannot be saved

    def _on_rollout_start(self) -> None:
        before, now = self.previous, model.num_timesteps
        if now // EVAL_EVERY > before // EVAL_EVERY:
            evaluate()
        if now // SAVE_EVERY > before // SAVE_EVERY:
            save_last()
        self.previous = now

    def _on_step(self) -> bool:
        return True


last, best = FOLDER / "last.zip", FOLDER / "best.zip"
FOLDER.mkdir(parents=True, exist_ok=True)
lock = FileLock(FOLDER / "lock")
lock.acquire(timeout=0)  # stops here while another run uses this folder
if not last.exists() and (best.exists() or (FOLDER / "scores.csv").exists()):
    raise SystemExit(f"{FOLDER} holds another run's files. Change FOLDER.")

off_policy = issubclass(ALGO, OffPolicyAlgorithm)
settings = dict(norm_reward=not off_policy) | SETTINGS
venv = VecNormalize(make_vec_env(make_env, N_ENVS), **settings)
eval_env = VecNormalize(make_vec_env(make_env), **settings)
best_score = float("-inf")
if best.exists():
    _, best_score = ALGO.load(best, venv, device="cpu", seed=None).scores[-1]

if last.exists():
    # With its old seed, the model would meet its first episodes again.
    model = ALGO.load(last, venv, device="cpu", seed=None)
    if not hasattr(model, "scores"):
        raise SystemExit(f"{last} is from another script. Change FOLDER.")
    vars(venv).update(model.statistics)  # shared again, so they stay current
    if off_policy:
        with ZipFile(last) as archive, archive.open("buffer") as member:
            model.load_replay_buffer(io.BufferedReader(member))
        if model.replay_buffer.n_envs != N_ENVS:
            raise SystemExit(f"Set N_ENVS to {model.replay_buffer.n_envs}.")
    if hasattr(model, "exploration_schedule"):
        # If STEPS has changed, DQN's exploration still ends at the same step.
        model.exploration_fraction *= model._total_timesteps / STEPS
        model.exploration_schedule = LinearSchedule(
            model.exploration_initial_eps,
            model.exploration_final_eps,
            model.exploration_fraction,
        )
else:
    is_dict = isinstance(venv.observation_space, gym.spaces.Dict)
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    model = ALGO(policy, venv, gamma=venv.gamma, device="cpu", **OPTIONS)
    model.scores = []
    model.statistics = settings | dict(
        obs_rms=venv.obs_rms if venv.norm_obs else None,
        ret_rms=venv.ret_rms,
        clip_obs=venv.clip_obs,
        epsilon=venv.epsilon,
    )
vars(eval_env).update(model.statistics, training=False, norm_reward=False)

print(f"At step {model.num_timesteps} of {STEPS}", flush=True)
if model.num_timesteps < STEPS:
    model.learn(STEPS - model.num_timesteps, Keep(), reset_num_timesteps=False)
    evaluate()
    save_last()
venv.close()
eval_env.close()
lock.release()
print(f"Done. {best} scores {best_score:.2f}")
