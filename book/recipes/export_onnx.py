"""Export an agent to ONNX: raw observations in, the env's actions out."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import stable_baselines3 as sb3
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from stable_baselines3.common.base_class import BaseAlgorithm

ALGO, MODEL = sb3.PPO, "agent/model.zip"
NORMALIZED = True  # False if it trained without VecNormalize
OUTPUT = Path("policy.onnx")


def make_env() -> gym.Env:
    """One env, which gives the observations for the parity test."""
    return gym.make("Pendulum-v1")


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


if OUTPUT.exists():
    raise SystemExit(f"{OUTPUT} exists. Change OUTPUT.")
if ALGO.__name__ in ("MaskablePPO", "RecurrentPPO"):
    raise SystemExit("This graph has no input for a mask or a memory.")
env = make_env()
is_dict = isinstance(env.observation_space, gym.spaces.Dict)
spaces = env.observation_space if is_dict else {"obs": env.observation_space}
for space in spaces.values():
    if not isinstance(space, gym.spaces.Box) or len(space.shape) > 2:
        raise SystemExit(f"This script takes vectors and tables, not {space}.")

model = ALGO.load(MODEL, env, device="cpu")  # refuses changed spaces
rms = {}
if NORMALIZED or hasattr(model, "statistics"):
    check_statistics(model)
    stats = model.statistics
    if stats.get("norm_obs", True):
        rms = stats["obs_rms"] if is_dict else {"obs": stats["obs_rms"]}


class Agent(torch.nn.Module):
    """What VecNormalize and model.predict do, in one graph."""

    def __init__(self) -> None:
        super().__init__()
        self.policy = model.policy

    def forward(self, inputs: list[torch.Tensor]) -> torch.Tensor:
        # 1. Normalize and clip, in float64 as VecNormalize does.
        obs = dict(zip(spaces, inputs, strict=True))
        for key in rms:
            mean = torch.tensor(rms[key].mean)
            std = torch.tensor(np.sqrt(rms[key].var + stats["epsilon"]))
            scaled = ((obs[key].double() - mean) / std).float()
            obs[key] = scaled.clamp(-stats["clip_obs"], stats["clip_obs"])

        # 2. Run the network. PPO and A2C also return a value and a log-prob.
        result = self.policy(obs if is_dict else obs["obs"], deterministic=True)
        action = result[0] if isinstance(result, tuple) else result

        # 3. Bring a continuous action into the env's bounds, as float32.
        space = model.action_space
        if isinstance(space, gym.spaces.Box):
            low = torch.tensor(space.low, dtype=torch.float32)
            high = torch.tensor(space.high, dtype=torch.float32)
            action = action.reshape(-1, *space.shape)
            if self.policy.squash_output:  # SAC and TD3 give -1 to 1
                action = low + 0.5 * (action + 1) * (high - low)
            action = action.clamp(low, high)
        return action


def predict(parts: dict[str, np.ndarray]) -> np.ndarray:
    """SB3's own action for a raw observation, or for a batch."""
    obs = dict(parts)
    for key in rms:
        std = np.sqrt(rms[key].var + stats["epsilon"])
        scaled = (obs[key] - rms[key].mean) / std
        obs[key] = scaled.clip(-stats["clip_obs"], stats["clip_obs"])
    return model.predict(obs if is_dict else obs["obs"], deterministic=True)[0]


# Collect observations from play, then add some that reach the clip value.
rows, (obs, _) = [], env.reset(seed=0)
for _ in range(500):
    rows.append({k: np.array(obs[k] if is_dict else obs) for k in spaces})
    action = predict(rows[-1])
    obs, _, ended, cut, _ = env.step(action if action.ndim else int(action))
    if ended or cut:
        obs, _ = env.reset()
env.close()
batch = {key: np.float32([row[key] for row in rows]) for key in spaces}
for key, values in batch.items():
    extremes = values[::5] * (100 if key in rms else 1)
    batch[key] = np.concatenate([values, extremes])

# The exporter cannot trace torch's checks of a distribution's arguments.
torch.distributions.Distribution.set_default_validate_args(False)
program = torch.onnx.export(
    Agent().eval(),
    ([torch.tensor(values[:2]) for values in batch.values()],),
    input_names=list(batch),
    output_names=["action"],
    dynamic_shapes=([{0: "batch"}] * len(batch),),
    opset_version=18,
    dynamo=True,
    verbose=False,
)
# Each node records a stack trace, with the paths of this machine.
ClearMetadataAndDocStringPass()(program.model)
graph = program.model_proto.SerializeToString()

# The parity test: ONNX Runtime must give SB3's actions.
(actions,) = onnxruntime.InferenceSession(graph).run(None, batch)
expected = predict(batch)
np.testing.assert_allclose(actions, expected, rtol=1e-4, atol=1e-4)
print(f"Largest difference from SB3: {np.abs(actions - expected).max():.1e}")

with open(OUTPUT, "xb") as file:  # mode "x" never replaces a file
    file.write(graph)
print(f"Wrote {OUTPUT}")
