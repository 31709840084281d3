"""RL Zoo's trained agents, from folders laid out as `DLR-RM/rl-trained-agents` is."""

import argparse
import warnings
from argparse import RawTextHelpFormatter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers import Normalizer, load_agent
from helpers.runtime.model_zip import ModelZip
from helpers.teaching.evidence import interval, iqm

EPISODES = 20
UPDATING_STEPS, UPDATING_ENVS = 10_000, 5
KEPT = 0.8  # the share of its skill that an agent must keep to count as working
# Env i gets seed + i. These lie far apart, so that no episode that is scored was seen before.
SCORING_SEED, ESTIMATING_SEED = 0, 1000
# Gymnasium no longer runs these versions. Their successors have the same observations.
SUCCESSORS = {
    "LunarLanderContinuous-v2": "LunarLanderContinuous-v3",
    **{
        f"{task}-v3": f"{task}-v4"
        for task in ("HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d")
    },
}


@dataclass(frozen=True)
class Agent:
    """One run of the Zoo: `ALGORITHM/ENV_1/ENV.zip`, with its other files in `ENV/` beside it."""

    zip: Path

    @property
    def name(self) -> str:
        return f"{self.zip.parents[1].name.upper()} {self.zip.stem.rpartition('-')[0]}"

    @property
    def env_id(self) -> str:
        return SUCCESSORS.get(self.zip.stem, self.zip.stem)

    @property
    def statistics(self) -> Path:
        return self.zip.with_suffix("") / "vecnormalize.pkl"

    @property
    def trained_envs(self) -> int:
        return int(ModelZip.read(self.zip).data["n_envs"])

    def make_env(self) -> gym.Env[Any, Any]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # a newer version exists
            env = gym.make(self.env_id)
        config = self.statistics.with_name("config.yml").read_text()
        return TimeFeatureWrapper(env) if "TimeFeatureWrapper" in config else env

    def envs(self, n_envs: int, seed: int) -> VecEnv:
        return make_vec_env(self.make_env, n_envs, seed)

    def model(self) -> Any:
        torch.set_num_threads(1)
        torch.distributions.Distribution.set_default_validate_args(False)  # faster, and the same
        return load_agent(self.zip, self.envs(1, 0), device="cpu")[0]


def command_line(about: str | None) -> tuple[dict[str, Agent], int]:
    """The PPO and A2C agents in the given folders, by name, and the processes to use."""
    parser = argparse.ArgumentParser(description=about, formatter_class=RawTextHelpFormatter)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--workers", type=int, default=1, help="0 records what is done so far")
    args = parser.parse_args()
    zips = [
        path
        for folder in args.folders
        for algorithm in ("ppo", "a2c")
        for path in sorted(folder.glob(f"{algorithm}/*/*.zip"))
    ]
    agents = {agent.name: agent for agent in map(Agent, zips) if agent.statistics.is_file()}
    if not agents:
        parser.error("Found no agent such as ppo/Hopper-v3_1/Hopper-v3.zip in those folders.")
    return dict(sorted(agents.items())), args.workers


def play(model: Any, venv: VecEnv) -> list[float]:
    """The raw return of each episode, with deterministic actions."""
    returns, _ = evaluate_policy(model, venv, EPISODES, return_episode_rewards=True)
    return [round(float(value), 2) for value in np.atleast_1d(returns)]


def play_frozen(agent: Agent, model: Any, norm: Normalizer | None) -> list[float]:
    """One episode in each of `EPISODES` envs, so that all statistics meet the same starts."""
    venv = agent.envs(EPISODES, SCORING_SEED)
    return play(model, norm.wrap(venv) if norm else venv)


def reestimate(agent: Agent, model: Any) -> Normalizer:
    """What a new VecNormalize holds after the agent has played under it."""
    venv = VecNormalize(agent.envs(UPDATING_ENVS, ESTIMATING_SEED))
    obs: Any = venv.reset()
    for _ in range(UPDATING_STEPS // UPDATING_ENVS):
        obs, *_ = venv.step(model.predict(obs, deterministic=True)[0])
    return Normalizer.from_vec_env(venv)


def skill(returns: list[float], right: list[float], random: list[float]) -> float:
    """The mean return on a scale from random play, 0, to the right statistics, 1."""
    return float((np.mean(returns) - np.mean(random)) / (np.mean(right) - np.mean(random)))


def summarize(skills: list[float]) -> dict[str, Any]:
    """Over the agents: how many keep their skill, and its interquartile mean with an interval."""
    kept = sum(value >= KEPT for value in skills)
    return {"kept": kept, "iqm": iqm(skills), "interval": interval(skills)}


def summary_table(summaries: dict[str, dict[str, Any]], agents: int) -> list[list[str]]:
    """One row for each result of `summarize`."""
    header = ["Statistics", f"Agents that keep {KEPT:.0%} of their skill", "Skill (95% interval)"]
    return [header] + [
        [
            name.capitalize(),
            f"{each['kept']} of {agents}",
            "{:.0%} ({:.0%} to {:.0%})".format(each["iqm"], *each["interval"]),
        ]
        for name, each in summaries.items()
    ]
