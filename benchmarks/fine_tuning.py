"""When an env has changed, should fine-tuning freeze the statistics, move them, or start anew?

    pip install ".[lessons]"
    python benchmarks/fine_tuning.py

Each seed trains PPO on Pendulum, then fine-tunes that agent on each changed env with each choice.
The fine-tuning recipe shows the result.
"""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from learning import study_seeds, workers
from record import record
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from study import Job, run_jobs

SEEDS, N_ENVS, EPISODES, EVAL_SEED = 6, 16, 32, 900_000
STEPS, TUNING_STEPS = 81_920, [0, 5_120, 20_480]
SETTINGS = dict(n_steps=64, batch_size=256, learning_rate=1e-3, gamma=0.95, gae_lambda=0.9)
TUNING_RATE = 3e-4
CHOICES = ["freeze", "move", "new"]
MakeEnv = Callable[[], gym.Env[Any, Any]]


def speed_sensor(gain: float, offset: float) -> gym.Env[Any, Any]:
    """Pendulum, with another sensor for its speed."""
    gains, offsets = np.float32([1, 1, gain]), np.float32([0, 0, offset])  # type: ignore[arg-type]
    env = gym.make("Pendulum-v1")
    return gym.wrappers.TransformObservation(env, lambda obs: obs * gains + offsets, None)


ORIGINAL = partial(gym.make, "Pendulum-v1")
CHANGES: dict[str, MakeEnv] = {
    "Gravity 13, not 10": partial(gym.make, "Pendulum-v1", g=13.0),
    "Speed in degrees": partial(speed_sensor, 180 / np.pi, 0),
    "Speed reads 8 too high": partial(speed_sensor, 1, 8),
}


def attach(model: Any, venv: VecNormalize) -> None:
    """Put the wrapper's statistics into the model."""
    names = "obs_rms", "ret_rms", "clip_obs", "epsilon"
    model.statistics = {name: getattr(venv, name) for name in names}


def score(model: Any, make_env: MakeEnv) -> float:
    """The mean return of the deterministic policy, on the same episodes each time."""
    venv = VecNormalize(make_vec_env(make_env, EPISODES, EVAL_SEED), training=False)
    vars(venv).update(model.statistics)
    return round(float(np.mean(evaluate_policy(model, venv, EPISODES)[0])), 1)


def fine_tune(saved: bytes, make_env: MakeEnv, choice: str, seed: int) -> list[float]:
    """The score on the changed env after each of `TUNING_STEPS`."""
    venv = VecNormalize(make_vec_env(make_env, N_ENVS), gamma=SETTINGS["gamma"])
    model: Any = PPO.load(io.BytesIO(saved), venv, "cpu", seed=seed, learning_rate=TUNING_RATE)
    if choice == "new":
        attach(model, venv)
    vars(venv).update(model.statistics, training=choice != "freeze")
    scores = []
    for steps in np.diff(TUNING_STEPS, prepend=0):
        model.learn(int(steps), reset_num_timesteps=False)
        scores.append(score(model, make_env))
    return scores


def run(seed: int, steps: int, tuning_steps: list[int]) -> Job:
    """Train one agent, and fine-tune it in every way. The step counts only key the job."""
    torch.set_num_threads(1)
    venv = VecNormalize(make_vec_env(ORIGINAL, N_ENVS), gamma=SETTINGS["gamma"])
    model = PPO("MlpPolicy", venv, seed=seed, device="cpu", **SETTINGS)  # type: ignore[arg-type]
    attach(model, venv)
    model.learn(steps).save(saved := io.BytesIO())
    returns = {
        change: {each: fine_tune(saved.getvalue(), env, each, seed + 500) for each in CHOICES}
        for change, env in CHANGES.items()
    }
    return {"original": score(model, ORIGINAL), "returns": returns}


def cell(scores: list[float]) -> str:
    """The median over the seeds, then the worst and the best."""
    return f"{np.median(scores):,.0f} ({min(scores):,.0f} to {max(scores):,.0f})"


def main() -> None:
    jobs = [dict(seed=seed, steps=STEPS, tuning_steps=TUNING_STEPS) for seed in study_seeds(SEEDS)]
    done = run_jobs("fine_tuning", run, jobs, workers(__doc__))
    rows = [["Change", "Steps", *CHOICES]]
    for change in CHANGES:
        for index, steps in enumerate(TUNING_STEPS):
            scores = [[job["returns"][change][each][index] for job in done] for each in CHOICES]
            rows.append([change, f"{steps:,}", *map(cell, scores)])
    caption = (
        f"Return on the changed env: median of {len(done)} seeds (worst to best). "
        f"On the original env it was {cell([job['original'] for job in done])}"
    )
    result = {"complete": len(done) == len(jobs), "episodes": EPISODES, "settings": SETTINGS}
    record("fine_tuning", result | {"runs": done, "tables": {caption: rows}})


if __name__ == "__main__":
    main()
