"""Let a model act, with its action masks, and score it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from helpers.training.sb3.copies import preserved_random_state
from helpers.training.sb3.stack import is_wrapped

MAX_EPISODE_STEPS = 100_000  # for an env without a TimeLimit
MAX_LIVES = 1_000  # ends that a Monitor does not count as the episode's, such as Atari's


@contextmanager
def evaluating(model: BaseAlgorithm) -> Iterator[None]:
    """Turn dropout and batch statistics off. Afterwards, put back the modes and torch's RNG."""
    modes = {module: module.training for module in model.policy.modules()}
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            model.policy.set_training_mode(False)
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def takes_masks(model: BaseAlgorithm) -> bool:
    """Whether the model is a MaskablePPO, or a subclass of it."""
    return any(cls.__name__ == "MaskablePPO" for cls in type(model).__mro__)


class Player:
    """`model.predict`, given the action masks that `venv` has at that moment.

    It takes a model's place in SB3's `evaluate_policy`, and in any loop that calls `predict`.
    """

    def __init__(self, model: BaseAlgorithm, venv: VecEnv) -> None:
        self.model, self.venv, self.masked = model, venv, takes_masks(model)
        if self.masked and not venv.has_attr("action_masks"):
            raise ValueError(
                "MaskablePPO needs its action masks, and this env has no action_masks method. "
                "Wrap it in ActionMasker, as in training."
            )

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        """The actions, and the recurrent state to pass back."""
        masks = {}
        if self.masked:
            masks["action_masks"] = np.stack(self.venv.env_method("action_masks"))
        return self.model.predict(obs, state, episode_start, deterministic, **masks)


def play(
    model: BaseAlgorithm,
    venv: VecEnv,
    episodes: int,
    seed: int,
    watch: Callable[[dict[str, Any], dict[str, Any]], None] = lambda *_: None,
    **options: Any,
) -> tuple[Any, Any]:
    """Each episode's return and length, by `evaluate_policy`. One that cannot end is refused.

    The same seed gives the same episodes, and the global random generators are left as they were.

    :param watch: the `callback` of `evaluate_policy`, and `options` are its other arguments.
    """
    has_limit, lives = is_wrapped(venv, TimeLimit), np.zeros(venv.num_envs)

    def refuse_endless(step: dict[str, Any], names: dict[str, Any]) -> None:
        info, index = step["info"], step["i"]
        if step["done"] and step["is_monitor_wrapped"]:
            lives[index] = 0 if "episode" in info else lives[index] + 1
            if lives[index] > (0 if info.get("TimeLimit.truncated") else MAX_LIVES):
                raise ValueError(
                    "A wrapper outside Monitor, such as a TimeLimit, ends this env's episodes, so "
                    "they are never counted. Put Monitor outside it."
                )
        if step["current_lengths"][index] > MAX_EPISODE_STEPS and not has_limit:
            raise ValueError(
                f"An episode has gone on for {MAX_EPISODE_STEPS:,} steps, and may never end. Give "
                "the env a TimeLimit, inside its Monitor. The limit may be longer than that."
            )
        watch(step, names)

    options |= {"callback": refuse_endless, "return_episode_rewards": True}
    with preserved_random_state():
        set_random_seed(seed)
        venv.seed(seed)
        return evaluate_policy(Player(model, venv), venv, episodes, **options)
