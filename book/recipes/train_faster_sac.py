"""Train SAC to a return sooner than its defaults do, and save it."""

from pathlib import Path

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env

ENV, N_ENVS = "Pendulum-v1", 4
STEPS, GAMMA = 5_000, 0.97
MODEL = "sac.zip"

if Path(MODEL).exists():
    raise SystemExit(f"{MODEL} exists. Rename it.")

torch.set_num_threads(1)
# Leave the next line out while you debug: those checks stop a run at a NaN.
torch.distributions.Distribution.set_default_validate_args(False)

model = SAC(
    "MlpPolicy",
    make_vec_env(ENV, N_ENVS),
    gradient_steps=2,  # with four envs, an update for every two env steps
    learning_rate=3e-3,
    tau=0.05,  # the target networks keep up with fewer updates
    gamma=GAMMA,
    policy_kwargs=dict(net_arch=[64, 64], optimizer_kwargs=dict(fused=True)),
    device="cpu",
    verbose=1,
)
model.learn(STEPS)

model.save(MODEL)  # there is no VecNormalize, so the zip is the whole agent
