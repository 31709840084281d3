"""The tasks and set-ups that `time_to_return.py` races."""

from typing import Any

# Name: algorithm, env, the return to reach, the most env steps, and env steps between evaluations.
TASKS: dict[str, tuple[str, str, int, int, int]] = {
    "PPO, CartPole": ("PPO", "CartPole-v1", 475, 20_480, 2048),
    "PPO, Pendulum": ("PPO", "Pendulum-v1", -250, 49_152, 4096),
    "PPO, HalfCheetah": ("PPO", "HalfCheetah-v5", 500, 49_152, 8192),
    "SAC, Pendulum": ("SAC", "Pendulum-v1", -250, 4800, 400),
}

Setup = dict[str, Any]
"""The algorithm's arguments, and any of `n_envs`, `normalize`, `tuned_torch` and `library`."""

# The settings of book/recipes/train_faster.py and train_faster_sac.py. A test compares them.
RECIPE: dict[str, Setup] = {
    "PPO": dict(
        n_envs=16,
        normalize=True,
        tuned_torch=True,
        n_steps=64,
        batch_size=256,
        learning_rate=1e-3,
        gae_lambda=0.9,
    ),
    "SAC": dict(
        n_envs=4,
        tuned_torch=True,
        learning_rate=3e-3,
        gradient_steps=2,
        tau=0.05,
        gamma=0.97,
        policy_kwargs=dict(net_arch=[64, 64]),
    ),
}

# From hyperparams/ppo.yml and sac.yml of rl_zoo3 2.9.2. HalfCheetah's are for v4.
# "lin_x" falls from x to 0 over the 100,000 steps that the Zoo plans.
ZOO: dict[str, Setup] = {
    "PPO, CartPole": dict(
        n_envs=8,
        n_steps=32,
        batch_size=256,
        gae_lambda=0.8,
        gamma=0.98,
        n_epochs=20,
        learning_rate="lin_0.001",
        clip_range="lin_0.2",
    ),
    "PPO, Pendulum": dict(
        n_envs=4, n_steps=1024, gamma=0.9, learning_rate=1e-3, use_sde=True, sde_sample_freq=4
    ),
    "PPO, HalfCheetah": dict(
        normalize=True,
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
            log_std_init=-2, ortho_init=False, activation_fn="ReLU", net_arch=[256, 256]
        ),
    ),
    "SAC, Pendulum": dict(learning_rate=1e-3),
}

# Each is one change from the defaults, and changes what is learned.
SINGLE_CHANGES_TASK = "PPO, CartPole"
SINGLE_CHANGES: dict[str, Setup] = {
    "batch_size=256": dict(batch_size=256),
    "n_epochs=5": dict(n_epochs=5),
    "target_kl=0.005": dict(target_kl=0.005),
    "batch_size=256, learning_rate=0.001": dict(batch_size=256, learning_rate=1e-3),
}


def contenders(task: str) -> dict[str, Setup]:
    """Every set-up that is raced on `task`."""
    recipe = RECIPE[TASKS[task][0]]
    on_sbx = {key: value for key, value in recipe.items() if key != "tuned_torch"}
    return {
        "defaults": {},
        "recipe": recipe,
        "RL Zoo": ZOO[task],
        "SBX": dict(library="sbx", **on_sbx),
        **(SINGLE_CHANGES if task == SINGLE_CHANGES_TASK else {}),
    }
