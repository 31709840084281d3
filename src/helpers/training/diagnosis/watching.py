"""Faults in what a base VecEnv hands over: false transitions, lost fractions, global randomness."""

import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from helpers.runtime.findings import Finding, Result, Severity, fix
from helpers.runtime.spaces import describe_space
from helpers.runtime.statistics import as_batch
from helpers.runtime.tables import by_key
from helpers.runtime.trace import parts_of
from helpers.training.diagnosis.case import Role
from helpers.training.diagnosis.fixes import NEW_MODEL, new_envs, rebuilt, remade, wrappers_of
from helpers.training.vec_envs.adapter import VectorEnvAdapter
from helpers.training.vec_envs.grouped import GroupedVecEnv

SOUND = (DummyVecEnv, SubprocVecEnv, GroupedVecEnv, VectorEnvAdapter)
_UNLIKELY = 0.01  # the chance that a sound env gives a reward of 0 after every end that was seen


class Watcher(VecEnvWrapper):
    """Goes directly around a base VecEnv, and notes what each step does."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self.just_ended = np.zeros(venv.num_envs, bool)
        self.first_rewards: list[float] = []  # of the step after each end
        self.other_rewards: list[float] = []
        self.has_reset_at_once = self.has_drawn = False
        boxes = parts_of(describe_space(venv.observation_space))
        self.integers = {key: box.dtype for key, box in boxes.items() if "int" in box.dtype}
        self.lost = ""  # the first value that its space cannot hold

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        before = _global_state()
        obs, rewards, dones, infos = self.venv.step_wait()
        self.has_drawn |= _global_state() != before
        self.first_rewards += np.asarray(rewards)[self.just_ended].tolist()
        self.other_rewards += np.asarray(rewards)[~self.just_ended].tolist()
        self.just_ended = np.array(dones, bool)
        self.note(obs)
        for index in np.flatnonzero(dones):
            if (last := infos[index].get("terminal_observation")) is not None:
                then, now = by_key(self.note(last)), as_batch(obs)
                if not all(np.array_equal(now[key][index], then[key]) for key in now):
                    self.has_reset_at_once = True
        return obs, rewards, dones, infos

    def note(self, obs: Any) -> Any:
        """Look for a value that a cast to its space would change, and pass `obs` on."""
        for key, dtype in self.integers.items():
            values = np.asarray(by_key(obs)[key])
            if not self.lost and (changed := values[values.astype(dtype) != values]).size:
                self.lost = f"{changed[0]:.4g}, which {dtype} turns into {changed.astype(dtype)[0]}"
        return obs

    def results(self, role: Role) -> Iterator[Result]:
        """What the steps showed."""
        if self.lost:
            message = (
                f"In {role.name}, the observation space is of integers, but an env returned "
                f"{self.lost}. DummyVecEnv makes that cast, and SubprocVecEnv does not."
            )
            advice = "Declare the space with dtype=np.float32 in make_env, and train again."
            anew = "env = VecNormalize(env, gamma=model.gamma)"
            lines = rebuilt(role, wrappers_of(role), anew, new_envs(role))[:-1]
            yield Finding("dtype-truncates", "error", message, fix(advice, *lines, NEW_MODEL))
        if self.has_drawn:
            message = (
                f"In {role.name}, a step drew from np.random or random. An env's seed does not "
                "control those global generators, and forked workers all draw the same numbers."
            )
            advice = "In your env, call super().reset(seed=seed) and draw from self.np_random."
            severity: Severity = "warning" if self.num_envs > 1 else "note"
            yield Finding("global-random", severity, message, fix(advice, *remade(role)))
        elif isinstance(self.venv, SubprocVecEnv):
            yield f"Whether the envs in {role.name} draw from np.random: they all run in workers."
        if not (type(self.venv) in SOUND or self.has_reset_at_once or any(self.first_rewards)):
            yield self._false_transition(role)

    def _false_transition(self, role: Role) -> Result:
        name, ends = type(self.venv).__name__, len(self.first_rewards)
        if not ends:
            return f"How {name} ends episodes: none ended. Pass more steps."
        zeros = float(np.mean(np.equal(self.other_rewards, 0)))
        advice = "Use SB3's own VecEnv, or reset finished envs in the same step, as lesson 16 does."
        return Finding(
            "false-transition",
            "error" if zeros**ends < _UNLIKELY else "warning",
            f"In {role.name}, {name} seems to reset an env one step late, so SB3 learns from a step "
            f"whose action was ignored. None of {ends} episode ends came with a new observation. "
            f"The next step always had a reward of 0, against {zeros:.0%} of the other steps.",
            fix(advice, *remade(role)),
        )


def _global_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))
