"""`SyncedEvalCallback`: evaluate with the training statistics, and keep the best agent whole."""

import math
import shutil
from collections.abc import Collection
from copy import deepcopy
from numbers import Real
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.manifest import AGENT, MODEL
from helpers.runtime.files import StrPath, free_name, replacing, sha256
from helpers.training.agent.folder import Folder
from helpers.training.agent.loading import load_agent
from helpers.training.agent.record import own_zips, statistics_of
from helpers.training.agent.saving import save_agent
from helpers.training.sb3.copies import preserved_random_state, without_normalizers
from helpers.training.sb3.inside import inner_wrapper, put_inside
from helpers.training.sb3.pairing import choose, plain_formula
from helpers.training.sb3.playing import Player, play
from helpers.training.sb3.rebuild import rebuild
from helpers.training.sb3.recipe import recipe_of
from helpers.training.sb3.spaces import require_spaces
from helpers.training.sb3.stack import as_vec_env, normalizers, share_envs
from helpers.training.sb3.stats_file import as_wrapper


class SyncedEvalCallback(EvalCallback):
    """SB3's `EvalCallback`, with the parts that it leaves to you.

    Before each evaluation it copies the statistics and their settings to the eval env, freezes
    that env and leaves its rewards raw. A bare eval env gets the normalization, frame stacking and
    image transpose that training has. A MaskablePPO plays with its action masks. Every evaluation
    plays the same episodes, and the history in `log_path` goes on after a restart.

    :param eval_env: an env of its own, not the training env.
    :param every_steps: env steps between evaluations, whatever `n_envs` is.
    :param best_folder: where `save_agent` keeps the best agent. One that is already there plays
        the same episodes before training starts, and is never replaced by a worse one. Once
        beaten it is set aside, unless it is this model's own and repeated its recorded score.
    :param seed: the first env's seed for those episodes. The default is far from training's seeds.
    :param trust: as in `load_agent`, for the agent in `best_folder`.
    :param without: names of training's own wrappers that `eval_env` lacks on purpose.
    :param kwargs: `EvalCallback`'s other arguments, such as `n_eval_episodes` and `log_path`.
    """

    every_steps: int
    best_folder: Path | None
    seed: int
    trust: bool
    without: Collection[str]
    _given_env: VecEnv
    _evaluated_at: int

    def __init__(
        self,
        eval_env: gym.Env[Any, Any] | VecEnv,
        every_steps: int = 10_000,
        best_folder: StrPath | None = None,
        *,
        seed: int = 1_000_000,
        trust: bool = False,
        without: Collection[str] = (),
        **kwargs: Any,
    ) -> None:
        for theirs, ours in (("eval_freq", "every_steps"), ("best_model_save_path", "best_folder")):
            if theirs in kwargs:
                raise ValueError(f"Use {ours} in place of {theirs}.")
        if not isinstance(every_steps, Real) or not every_steps >= 1:
            raise ValueError(f"every_steps must be 1 or more, not {every_steps!r}.")
        super().__init__(as_vec_env(eval_env), eval_freq=1, **kwargs)  # this class picks the steps
        self.every_steps, self.trust, self.without = int(every_steps), trust, without
        self.best_folder = None if best_folder is None else Folder(best_folder, AGENT).path
        self._given_env = self.eval_env
        self.seed = int(seed)
        self._evaluated_at = 0
        self._scores: dict[str | None, float] = {None: -math.inf}  # by the checksum of a zip

    def _init_callback(self) -> None:
        train, env = self.training_env, self._given_env
        if share_envs(train, env):
            raise ValueError("The eval env is the training env. Make a separate one.")
        if (inner := inner_wrapper(env)) not in (None, inner_wrapper(train)):
            raise ValueError(f"The eval env is normalized by {inner}, unlike training. Remove it.")
        norm = plain_formula(choose(self.model, None, None))
        like = self.model.get_vec_normalize_env()
        bare = without_normalizers(env)
        self.eval_env = rebuild(bare, recipe_of(train), norm, like, without=self.without)
        require_spaces(self.model, self.eval_env)
        Player(self.model, self.eval_env)  # refuses an env without masks now, and not hours later
        self._evaluated_at = self.model.num_timesteps
        if (score := self._score_in_folder()) > -math.inf:
            print(f"The agent in {self.best_folder} scores {score:,.2f}, and stays until beaten.")
        if self.model.num_timesteps:
            self.best_mean_reward = max(self.best_mean_reward, score)
        if self.log_path is not None and not self.evaluations_timesteps:
            self._read_history(Path(f"{self.log_path}.npz"))
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)

    def _on_step(self) -> bool:
        if self.num_timesteps // self.every_steps == self._evaluated_at // self.every_steps:
            return True
        self._evaluated_at, self._is_success_buffer = self.num_timesteps, []
        self._sync()
        returns, lengths = self._play(self.model, self.eval_env, watch=self._log_success_callback)
        score = self.last_mean_reward = float(np.mean(returns))
        self._log(returns, lengths)
        go_on = True
        if score > self.best_mean_reward:
            self.best_mean_reward = score
            if self.verbose:
                print("New best mean reward!")
            if self.best_folder is not None and score > self._score_in_folder():
                save_agent(self.model, self.best_folder, score=score)
                self._scores[sha256(self.best_folder / MODEL)] = score
            go_on = self.callback_on_new_best is None or self.callback_on_new_best.on_step()
        return bool(go_on and self._on_event())

    def _sync(self) -> None:
        norm, source = plain_formula(choose(self.model, None, None)), normalizers(self.training_env)
        fields: dict[str, Any] = {"norm_obs": False}
        if norm and inner_wrapper(self.eval_env):
            put_inside(self.eval_env, norm, training=False)
        elif norm:
            is_inside = inner_wrapper(self.training_env)
            fields = statistics_of(norm, as_wrapper(norm) if is_inside else source[0])
        for target in normalizers(self.eval_env) + normalizers(self._given_env):
            vars(target).update(deepcopy(fields), training=False, norm_reward=False)

    def _play(self, model: Any, venv: VecEnv, **options: Any) -> tuple[Any, Any]:
        options |= {"deterministic": self.deterministic, "render": self.render, "warn": self.warn}
        return play(model, venv, self.n_eval_episodes, self.seed, **options)

    def _score_in_folder(self) -> float:
        """What the agent in `best_folder` scores on these episodes. It plays unless that is known."""
        if self.best_folder is None:
            return -math.inf
        if (digest := sha256(path := self.best_folder / MODEL)) not in self._scores:
            cls, env = type(self.model), without_normalizers(self._given_env)
            noted = Folder(self.best_folder, AGENT).manifest()
            is_same = noted.get("algorithm") == cls.__name__
            options: dict[str, Any] = {"trust": self.trust, "without": self.without}
            try:
                with preserved_random_state():
                    agent = load_agent(path, env, None, cls if is_same else None, **options)
                self._scores[digest] = float(np.mean(self._play(*agent)[0]))
            except ValueError as error:
                raise ValueError(
                    f"The agent in {self.best_folder} may be better, and cannot be scored here, so "
                    f"choose another best_folder. {error}"
                ) from None
            if noted.get("score") is None or not math.isclose(noted["score"], self._scores[digest]):
                own_zips(self.model).discard(digest)  # it may be the best on another env
        return self._scores[digest]

    def _history(self) -> dict[str, list[Any]]:
        """SB3's lists, under their names in `evaluations.npz`."""
        return {
            "timesteps": self.evaluations_timesteps,
            "results": self.evaluations_results,
            "ep_lengths": self.evaluations_length,
            "successes": self.evaluations_successes,
        }

    def _read_history(self, path: Path) -> None:
        """Go on from the evaluations up to this step. A file that has others too is set aside."""
        if not path.exists():
            return
        with np.load(path) as saved:
            is_past = saved["timesteps"] <= self.model.num_timesteps
            is_past &= saved["results"].shape[1] == self.n_eval_episodes
            for name, rows in self._history().items():
                rows += saved[name][: is_past.sum()].tolist() if name in saved else []
        if not is_past.all():
            aside = shutil.copy2(path, free_name(path.with_stem(f"{path.stem}-earlier")))
            print(f"{path} held evaluations that this run does not continue. They are in {aside}")

    def _log(self, returns: list[float], lengths: list[int]) -> None:
        successes = self._is_success_buffer
        if self.log_path is not None:
            self.evaluations_timesteps.append(self.num_timesteps)
            self.evaluations_results.append(returns)
            self.evaluations_length.append(lengths)
            self.evaluations_successes += [successes] if successes else []
            arrays: dict[str, Any] = {name: rows for name, rows in self._history().items() if rows}
            with replacing(f"{self.log_path}.npz") as draft:
                np.savez(draft, **arrays)
        if self.verbose:
            score = f"{np.mean(returns):.2f} +/- {np.std(returns):.2f}"
            print(f"Eval num_timesteps={self.num_timesteps}, episode_reward={score}")
            print(f"Episode length: {np.mean(lengths):.2f} +/- {np.std(lengths):.2f}")
        self.logger.record("eval/mean_reward", self.last_mean_reward)
        self.logger.record("eval/mean_ep_length", np.mean(lengths))
        if successes:
            self.logger.record("eval/success_rate", np.mean(successes))
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
