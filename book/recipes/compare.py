"""Compare agents and a hand-written baseline on the same seeded episodes."""

from itertools import combinations

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

AGENTS = {"agent/model.zip": sb3.PPO}  # add more, each with its algorithm
SEEDS = range(1000, 1050)  # not those that chose a best model


def make_env() -> gym.Env:
    """One env on held-out data, such as MyEnv(test_prices, fee=0.01)."""
    return gym.make("Pendulum-v1")


def baseline(obs: np.ndarray) -> np.ndarray:
    """Your rule, on a raw observation. This one swings up, then balances."""
    cos, sin, speed = obs
    missing_energy = 15 * (1 - cos) - speed**2 / 2
    torque = -10 * sin - 2 * speed if cos > 0.85 else missing_energy * speed
    return np.clip([torque], -2, 2)


def check_statistics(model: BaseAlgorithm) -> None:
    """Stop if the model trained on while its statistics stood still."""
    stats, steps = model.statistics, model.num_timesteps
    if model._n_updates and model._num_timesteps_at_start == 0:
        # learn() may have reset that count. It never resets _n_updates.
        if hasattr(model, "train_freq"):
            rate = model.train_freq.frequency / model.gradient_steps
        else:
            rate = getattr(model, "n_steps", 0) / getattr(model, "n_epochs", 1)
        n_envs = np.size(model._last_episode_starts)  # as in training
        steps = max(steps, model._n_updates * rate * n_envs)
    if stats.get("training", True) and stats["ret_rms"].count < steps:
        raise SystemExit("The statistics inside this model are stale.")


def play_baseline(seed: int) -> float:
    with make_env() as env:
        obs, _ = env.reset(seed=seed)
        total, terminated, truncated = 0.0, False, False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(baseline(obs))
            total += float(reward)
    return total


def play_agent(path: str, algo: type[BaseAlgorithm]) -> list[float]:
    bare = make_vec_env(make_env)
    model = algo.load(path, bare, device="cpu")  # refuses changed spaces
    check_statistics(model)
    stats = model.statistics
    venv = VecNormalize(
        bare,
        norm_obs=stats.get("norm_obs", True),
        norm_obs_keys=stats.get("norm_obs_keys"),
    )
    vars(venv).update(stats, training=False, norm_reward=False)
    totals = []
    for seed in SEEDS:
        venv.seed(seed)
        totals.append(evaluate_policy(model, venv, 1, deterministic=True)[0])
    venv.close()
    return totals


returns = {"baseline": [play_baseline(seed) for seed in SEEDS]}
if play_baseline(SEEDS[0]) != returns["baseline"][0]:
    raise SystemExit("One seed gave two returns. Draw from self.np_random.")
for path, algo in AGENTS.items():
    returns[path] = play_agent(path, algo)
for name, totals in returns.items():
    print(f"{name}: {np.mean(totals):.2f}")

if all(np.ptp(totals) == 0 for totals in returns.values()):
    raise SystemExit("No interval: the seed changes nothing in this env.")
rng = np.random.default_rng(0)
for first, second in combinations(returns, 2):
    differences = np.subtract(returns[second], returns[first])
    resampled = rng.choice(differences, (10_000, len(differences)))
    low, high = np.percentile(resampled.mean(axis=1), [2.5, 97.5])
    print(
        f"{second} minus {first}: {differences.mean():.2f} "
        f"(95% interval {low:.2f} to {high:.2f})"
    )
