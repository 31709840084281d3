"""Train PPO to a return sooner than its defaults do, and save it."""

from pathlib import Path

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

ENV, N_ENVS = "Pendulum-v1", 16
STEPS = 50_000
MODEL, STATS = "model.zip", "vecnormalize.pkl"

if Path(MODEL).exists() or Path(STATS).exists():
    raise SystemExit(f"{MODEL} or {STATS} exists. Rename it.")

torch.set_num_threads(1)
# Leave the next line out while you debug: those checks stop a run at a NaN.
torch.distributions.Distribution.set_default_validate_args(False)
adam = dict(fused=True, eps=1e-5)  # repeat PPO's eps, or it is lost

venv = VecNormalize(make_vec_env(ENV, N_ENVS))
model = PPO(
    "MlpPolicy",
    venv,
    n_steps=64,
    batch_size=256,  # a quarter as many updates,
    learning_rate=1e-3,  # and each goes further
    gae_lambda=0.9,
    policy_kwargs=dict(optimizer_kwargs=adam),
    device="cpu",
    verbose=1,
)
model.learn(STEPS)

model.save(MODEL)
venv.save(STATS)
