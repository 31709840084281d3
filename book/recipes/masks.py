"""Train with action masks, choose the best model, and play it."""

from pathlib import Path

import gymnasium as gym
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

N_ENVS, STEPS, EVAL_EVERY = 8, 200_000, 20_000
FOLDER = Path("masks")


def make_env() -> gym.Env:
    """One env whose action_masks() is True for each legal action."""
    env = gym.make("Taxi-v4")
    taxi = env.unwrapped
    return ActionMasker(env, lambda _: taxi.action_mask(taxi.s) == 1)


class Rewind(BaseCallback):
    """Seed the eval env again, so that each evaluation starts alike."""

    def _on_step(self) -> bool:
        eval_env.seed(0)
        return True


bare = make_vec_env(make_env, N_ENVS)
is_dict = isinstance(bare.observation_space, gym.spaces.Dict)
is_box = isinstance(bare.observation_space, gym.spaces.Box)
settings = dict(norm_obs=is_box or is_dict)  # Taxi's observation is Discrete
venv = VecNormalize(bare, **settings)
eval_env = VecNormalize(make_vec_env(make_env), training=False, **settings)
eval_env.seed(0)
callback = MaskableEvalCallback(  # EvalCallback would ignore the masks
    eval_env,
    callback_after_eval=Rewind(),
    best_model_save_path=FOLDER,
    n_eval_episodes=20,
    eval_freq=max(min(EVAL_EVERY, STEPS) // N_ENVS, 1),
)
model = MaskablePPO(
    "MultiInputPolicy" if is_dict else "MlpPolicy",
    venv,
    n_steps=256,
    batch_size=256,
    learning_rate=1e-3,
    device="cpu",
)
model.statistics = settings | dict(
    obs_rms=venv.obs_rms if venv.norm_obs else None,
    ret_rms=venv.ret_rms,
    clip_obs=venv.clip_obs,
    epsilon=venv.epsilon,
)
FOLDER.mkdir(parents=True)  # stops here if another run has this folder
model.learn(STEPS, callback)

# Play the best model on a plain env, with the mask of each step.
best = MaskablePPO.load(FOLDER / "best_model.zip", device="cpu")
vars(eval_env).update(best.statistics)  # used only for its normalize_obs
env = make_env()
obs, _ = env.reset(seed=0)
total, terminated, truncated = 0.0, False, False
while not (terminated or truncated):
    mask = env.get_wrapper_attr("action_masks")()
    action, _ = best.predict(
        eval_env.normalize_obs(obs), action_masks=mask, deterministic=True
    )
    action = action if action.ndim else int(action)
    obs, reward, terminated, truncated, _ = env.step(action)
    total += reward
print(f"Return: {total:.1f}")
