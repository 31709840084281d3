"""Train each setting with several seeds, side by side."""

import io
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import joblib
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

ALGO, N_ENVS, STEPS = sb3.PPO, 4, 100_000
OPTIONS = dict(n_steps=512) if ALGO is sb3.PPO else {}  # the algorithm's
SETTINGS = dict(gamma=0.95)  # VecNormalize's
TRIALS = {"slow": dict(learning_rate=3e-4), "fast": dict(learning_rate=1e-3)}
RUN_SEEDS = [1000, 2000, 3000]  # far apart, because env i gets seed + i
SEEDS = range(10)  # one evaluation episode for each
FOLDER = Path("many_seeds")


def make_env() -> gym.Env:
    """One env, such as MyEnv(prices, fee=0.01). Its episodes must end."""
    return gym.make("Pendulum-v1")


def train(trial: str, run_seed: int) -> tuple[str, int, float, bytes]:
    """Train one agent. Return its zip, since a worker may have no disk."""
    torch.set_num_threads(1)
    options = dict(gamma=SETTINGS.get("gamma", 0.99)) | OPTIONS | TRIALS[trial]
    settings = dict(norm_reward=not issubclass(ALGO, OffPolicyAlgorithm))
    settings |= SETTINGS | dict(gamma=options["gamma"])
    with closing(make_vec_env(make_env, N_ENVS)) as bare:
        venv = VecNormalize(bare, **settings)
        is_dict = isinstance(venv.observation_space, gym.spaces.Dict)
        policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
        model = ALGO(policy, venv, seed=run_seed, device="cpu", **options)
        model.statistics = settings | dict(
            obs_rms=venv.obs_rms if venv.norm_obs else None,
            ret_rms=venv.ret_rms,
            clip_obs=venv.clip_obs,
            epsilon=venv.epsilon,
        )
        model.learn(STEPS).save(file := io.BytesIO())

    with closing(make_vec_env(make_env)) as bare:
        venv, returns = VecNormalize(bare, **settings), []
        vars(venv).update(model.statistics, training=False, norm_reward=False)
        for seed in SEEDS:
            venv.seed(seed)
            returns.append(evaluate_policy(model, venv, 1)[0])
    return trial, run_seed, np.mean(returns), file.getvalue()


if __name__ == "__main__":
    FOLDER.mkdir(parents=True)  # stops here if another run has this folder
    for trial in TRIALS:
        (FOLDER / trial).mkdir()
    jobs = [joblib.delayed(train)(t, s) for t in TRIALS for s in RUN_SEEDS]
    scores = {trial: [] for trial in TRIALS}
    with joblib.parallel_config("loky", n_jobs=-1):
        results = joblib.Parallel(return_as="generator_unordered")(jobs)
        for trial, run_seed, score, data in results:
            (FOLDER / trial / f"seed_{run_seed}.zip").write_bytes(data)
            scores[trial].append(score)
            print(f"{trial}, seed {run_seed}: {score:.2f}", flush=True)
    for trial, values in scores.items():
        low, middle, high = np.percentile(values, [0, 50, 100])
        print(f"{trial}: median {middle:.2f}, from {low:.2f} to {high:.2f}")
