"""One training run, scored at intervals on a clock of CPU seconds that stops for the scoring."""

import importlib
from copy import deepcopy
from time import process_time
from typing import Any

import numpy as np
import stable_baselines3
import torch
from contenders import Setup
from learning import EVAL_SEED, FAST_ADAM
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

NO_END = 10**12  # env steps


class Scorer(BaseCallback):
    """Scores the deterministic policy `scores` times, and ends the run at the last.

    :param budget: the length of the run, in `unit`: "steps" or "seconds".
    """

    def __init__(self, eval_env: VecEnv, budget: int, unit: str, scores: int) -> None:
        super().__init__()
        self.eval_env, self.budget, self.unit, self.scores = eval_env, budget, unit, scores
        self.curve: list[tuple[int, float, float]] = []  # env steps, CPU seconds, return
        self.began = process_time()

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        used = self.num_timesteps if self.unit == "steps" else process_time() - self.began
        return min(used / self.budget, 1)

    def _on_rollout_start(self) -> None:
        self._score_if_due()

    def _on_step(self) -> bool:
        if self.unit == "seconds":  # one rollout can take most of the budget
            self._score_if_due()
        return len(self.curve) < self.scores

    def _score_if_due(self) -> None:
        due = int(self.spent * self.scores + 1e-9) - len(self.curve)
        if due <= 0:
            return
        seconds, venv = process_time() - self.began, self.eval_env
        venv.seed(EVAL_SEED)
        if trained := self.model.get_vec_normalize_env():
            venv = VecNormalize(venv, training=False, norm_reward=False)
            venv.obs_rms = trained.obs_rms
        returns, _ = evaluate_policy(self.model, venv, venv.num_envs, return_episode_rewards=True)
        point = (self.num_timesteps, round(seconds, 2), round(float(np.mean(returns)), 1))
        self.curve += [point] * due  # a long update can pass several
        self.began = process_time() - seconds


def timed_run(
    algorithm: str,
    env_id: str,
    setup: Setup,
    seed: int,
    budget: int,
    unit: str,
    scores: int,
    episodes: int,
) -> dict[str, Any]:
    """The curve of one run on one thread. The clock includes making the model, but no import."""
    torch.set_num_threads(1)
    importlib.import_module("torch._dynamo")  # or making the first optimizer would
    scorer = Scorer(make_vec_env(env_id, episodes), budget, unit, scores)
    settings = deepcopy(setup)
    venv = make_vec_env(env_id, settings.pop("n_envs", 1))
    if settings.pop("normalize", False):
        venv = VecNormalize(venv, gamma=settings.get("gamma", 0.99), norm_reward=algorithm == "PPO")
    tuned_torch = settings.pop("tuned_torch", False)
    torch.distributions.Distribution.set_default_validate_args(not tuned_torch)
    if tuned_torch:
        settings.setdefault("policy_kwargs", {})["optimizer_kwargs"] = FAST_ADAM[algorithm]
    if settings.pop("falling", False):
        settings["learning_rate"] = lambda _: setup["learning_rate"] * (1 - scorer.spent)
    if name := settings.get("policy_kwargs", {}).get("activation_fn"):
        settings["policy_kwargs"]["activation_fn"] = getattr(torch.nn, name)
    model_class = getattr(stable_baselines3, algorithm)
    model_class("MlpPolicy", venv, seed=seed, device="cpu", **settings).learn(NO_END, scorer)
    return {"curve": scorer.curve}
