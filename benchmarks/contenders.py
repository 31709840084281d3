"""The set-ups that `ablation.py` and `race.py` compare."""

from typing import Any

Setup = dict[str, Any]
"""The algorithm's arguments, and any of `n_envs`, `normalize`, `tuned_torch` and `falling`.

`normalize` adds `VecNormalize`, which scales rewards for PPO alone.
`falling` lowers the learning rate to zero along a straight line, over the whole run.
"""

# The settings of book/recipes/train_faster.py, train_faster_sac.py and train.py.
# A test compares them with the scripts.
RECIPE: dict[str, Setup] = {
    "PPO": dict(
        n_envs=16,
        normalize=True,
        tuned_torch=True,
        n_steps=64,
        batch_size=256,
        learning_rate=2e-3,
        falling=True,
    ),
    "SAC": dict(
        n_envs=8, normalize=True, tuned_torch=True, gradient_steps=2, learning_rate=1e-3, tau=0.02
    ),
}
TRAIN_AND_SAVE: Setup = dict(n_envs=4, normalize=True, n_steps=512, gamma=0.95)
BASELINE: Setup = dict(normalize=True)

# Each puts one of the PPO recipe's settings back to SB3's default.
UNDONE: dict[str, Setup] = {
    "one env": dict(n_envs=1, n_steps=1024),
    "no VecNormalize": dict(normalize=False),
    "rollouts of 2,048": dict(n_steps=128),
    "batch_size=64": dict(batch_size=64),
    "learning rate from 0.0003": dict(learning_rate=3e-4),
    "a constant learning rate": dict(falling=False),
    "torch as it comes": dict(tuned_torch=False),
}

# From hyperparams/ppo.yml of rl_zoo3 2.9.2, without SB3's defaults. Hopper's are for v4.
ZOO: dict[str, Setup] = {
    "LunarLander-v3": dict(
        n_envs=16, n_steps=1024, gae_lambda=0.98, gamma=0.999, n_epochs=4, ent_coef=0.01
    ),
    "Hopper-v5": dict(
        normalize=True,
        n_steps=512,
        batch_size=32,
        gamma=0.999,
        learning_rate=9.80828e-05,
        ent_coef=0.00229519,
        n_epochs=5,
        gae_lambda=0.99,
        max_grad_norm=0.7,
        vf_coef=0.835671,
        policy_kwargs=dict(
            log_std_init=-2, ortho_init=False, activation_fn="ReLU", net_arch=[256, 256]
        ),
    ),
    "BipedalWalker-v3": dict(normalize=True, n_envs=32, gamma=0.999, clip_range=0.18),
}
