"""The false transition: a home-made VecEnv that passes on a vector env's resetting step."""

from collections.abc import Iterator, Mapping

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from helpers import GroupedVecEnv, VectorEnvAdapter
from helpers.inspection.rules.evidence import as_batch
from helpers.runtime.findings import Finding, Result, fix
from helpers.training.diagnosis.case import Case, Role
from helpers.training.sb3.stack import layers

_SOUND = (DummyVecEnv, SubprocVecEnv, GroupedVecEnv, VectorEnvAdapter)
_UNLIKELY = 0.01  # the chance that a sound env gives a reward of 0 after every end that was seen


class Watcher(VecEnvWrapper):
    """Goes directly around a base VecEnv, and notes what it does when an episode ends."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self.just_ended = np.zeros(venv.num_envs, bool)
        self.first_rewards: list[float] = []  # of the step after each end
        self.other_rewards: list[float] = []
        self.has_reset_at_once = False

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self.first_rewards += np.asarray(rewards)[self.just_ended].tolist()
        self.other_rewards += np.asarray(rewards)[~self.just_ended].tolist()
        self.just_ended = np.array(dones, bool)
        for index in np.flatnonzero(dones):
            if (last := infos[index].get("terminal_observation")) is not None:
                then = last if isinstance(last, Mapping) else {None: last}  # it may be a number
                now = as_batch(obs)
                if not all(np.array_equal(now[key][index], then[key]) for key in now):
                    self.has_reset_at_once = True
        return obs, rewards, dones, infos


def check(case: Case, role: Role, watched: Watcher) -> Iterator[Result]:
    """Judge the ends of the episodes that were played on `role`."""
    if case.train and role is not case.train and _is_home_made(case.train):
        yield "How the model's own VecEnv class ends episodes: pass steps, and no eval_env."
    if not _is_home_made(role) or watched.has_reset_at_once or any(watched.first_rewards):
        return
    name, ends = type(watched.venv).__name__, len(watched.first_rewards)
    if not ends:
        yield f"How {name} ends episodes: none ended. Pass more steps, since all envs share them."
        return
    zeros = float(np.mean(np.equal(watched.other_rewards, 0)))
    is_certain = zeros**ends < _UNLIKELY
    yield Finding(
        "false-transition",
        "error" if is_certain else "warning",
        f"In {role.name}, {name} {'resets' if is_certain else 'seems to reset'} an env one step "
        f"late, so SB3 learns from a step whose action was ignored. At none of {ends} episode ends "
        "did it give a new first observation beside terminal_observation. The next step always "
        f"had a reward of 0, against {zeros:.0%} of the other steps.",
        fix(
            "Use SB3's own VecEnv around make_env, your function for one env. If you have only a "
            "vector env, reset its finished envs in the same step, as lesson 16 and "
            "VectorEnvAdapter do.",
            *role.remake(),
        ),
    )


def _is_home_made(role: Role) -> bool:
    return type(layers(role.venv)[-1]) not in _SOUND
