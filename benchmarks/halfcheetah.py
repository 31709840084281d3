"""How long does a million PPO steps of HalfCheetah take with DummyVecEnv?

    pip install ".[sb3,mujoco]"
    python benchmarks/halfcheetah.py

Uses RL Zoo's settings and one torch thread. It saves a checkpoint every 51,200 steps in
`_build/halfcheetah`, and a second start goes on from the last one.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from record import record
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from helpers import profile_training
from helpers.training.profiling.stopwatch import timing

ENV_ID = "HalfCheetah-v5"
STEPS = 1_000_000
CHECKPOINT_EVERY = 51_200
FOLDER = Path("_build/halfcheetah")
# From hyperparams/ppo.yml of rl_zoo3 2.9.2, for v4. It also asks for VecNormalize.
ZOO: dict[str, Any] = dict(
    n_steps=512,
    gamma=0.98,
    learning_rate=2.0633e-05,
    ent_coef=0.000401762,
    clip_range=0.1,
    n_epochs=20,
    gae_lambda=0.92,
    max_grad_norm=0.8,
    vf_coef=0.58096,
    policy_kwargs=dict(
        log_std_init=-2, ortho_init=False, activation_fn=torch.nn.ReLU, net_arch=[256, 256]
    ),
)


def start() -> tuple[PPO, VecNormalize, dict[str, Any]]:
    """A new run with its 30-second projection, or the last checkpoint."""
    venv = make_vec_env(ENV_ID, seed=0)
    if (FOLDER / "log.json").exists():
        log = json.loads((FOLDER / "log.json").read_text())
        last = FOLDER / str(log["curve"][-1]["steps"])
        norm = VecNormalize.load(f"{last}.pkl", venv)
        return PPO.load(last, env=norm, device="cpu"), norm, log
    norm = VecNormalize(venv, gamma=ZOO["gamma"])
    model = PPO("MlpPolicy", norm, seed=0, device="cpu", **ZOO)
    profile = profile_training(model, seconds=30)
    print(profile, flush=True)
    log = {
        "projected_seconds": profile.project(STEPS),
        "projected_shares": profile.shares,
        "seconds": dict.fromkeys(profile.seconds, 0.0),
        "cpu_seconds": 0.0,
        "curve": [],
    }
    return model, norm, log


def main() -> None:
    torch.set_num_threads(1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    model, norm, log = start()
    while model.num_timesteps < STEPS:
        cpu_before = time.process_time()
        with timing(model) as spent:
            model.learn(
                min(CHECKPOINT_EVERY, STEPS - model.num_timesteps), reset_num_timesteps=False
            )
        log["cpu_seconds"] += time.process_time() - cpu_before
        for part, seconds in spent.items():
            log["seconds"][part] += seconds
        recent = [episode["r"] for episode in model.ep_info_buffer or []][-20:]
        point = {
            "steps": model.num_timesteps,
            "seconds": sum(log["seconds"].values()),
            "training_return": float(np.mean(recent)),
        }
        log["curve"].append(point)
        print(point, flush=True)
        model.save(FOLDER / str(model.num_timesteps))
        norm.save(f"{FOLDER / str(model.num_timesteps)}.pkl")
        (FOLDER / "log.tmp").write_text(json.dumps(log))
        (FOLDER / "log.tmp").replace(FOLDER / "log.json")  # last, so it names a whole checkpoint

    frozen = VecNormalize.load(
        f"{FOLDER / str(model.num_timesteps)}.pkl", make_vec_env(ENV_ID, seed=1000)
    )
    frozen.training = frozen.norm_reward = False
    returns, _ = evaluate_policy(model, frozen, n_eval_episodes=50, return_episode_rewards=True)
    total = sum(log["seconds"].values())
    summary = {
        "env": ENV_ID,
        "steps": model.num_timesteps,
        "torch_threads": 1,
        "total_seconds": total,
        "projection_error": log["projected_seconds"] / total - 1,
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "eval_episodes": 50,
    }
    record("halfcheetah", summary | log)


if __name__ == "__main__":
    main()
