"""Small files for a reader who has none at hand."""

from pathlib import Path

from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from helpers.teaching.envs.cartpole import millimetre_cartpole


def write_samples(folder: Path) -> dict[str, list[str]]:
    """Write the files, and return their names by the button that offers them."""
    ppo_env = VecNormalize(make_vec_env(millimetre_cartpole, 8))
    dqn_env = VecNormalize(make_vec_env("MountainCar-v0", 8))
    ppo = PPO("MlpPolicy", ppo_env, n_steps=64, n_epochs=1, seed=0, device="cpu").learn(512)
    ppo_env.save(str(folder / "vecnormalize.pkl"))  # too early: training goes on
    ppo.learn(1536, reset_num_timesteps=False).save(folder / "model.zip")
    ppo_env.save(str(folder / "final.pkl"))
    dqn = DQN("MlpPolicy", dqn_env, buffer_size=1000, seed=0, device="cpu").learn(400)
    dqn.save(folder / "dqn.zip")
    return {
        "Try a right pair": ["model.zip", "final.pkl"],
        "Try a mismatched pair": ["model.zip", "vecnormalize.pkl"],
        "Try a DQN that lost its statistics": ["dqn.zip"],
    }
