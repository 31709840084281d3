"""Checks for lesson 06: naming a loading mistake, loading to evaluate, checkpoints and resuming."""

from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from helpers.teaching.checks import exercise, expect
from helpers.teaching.checks.labels import expect_labels
from helpers.teaching.envs.cartpole import GAIN, OFFSET, millimetre_cartpole
from helpers.teaching.envs.playback import playback, watch
from helpers.training.sb3.stack import normalizers

_MISTAKES = {"A": "foreign", "B": "doubled", "C": "missing", "D": "new, frozen", "E": "right"}
_STEPS = 16  # one rollout of the checks' own agent


def unlabelled_inputs() -> dict[str, np.ndarray]:
    """What a policy receives under five set-ups, for the same readings of shape (200, 4)."""
    metres = np.random.default_rng(0).normal(0, [0.2, 0.4, 0.06, 0.5], (200, 4))
    readings = metres * GAIN + OFFSET

    def frozen(fitted_on: np.ndarray, venv: VecEnv) -> VecNormalize:
        wrapper: Any = VecNormalize(venv, training=False)
        wrapper.obs_rms.mean, wrapper.obs_rms.var = fitted_on.mean(axis=0), fitted_on.var(axis=0)
        return wrapper

    setups = {
        "right": frozen(readings, playback(readings)),
        "missing": playback(readings),
        "new, frozen": VecNormalize(playback(readings), training=False),
        "foreign": frozen(metres, playback(readings)),
        "doubled": frozen(readings, VecNormalize(playback(readings))),
    }
    return {letter: watch(setups[name]) for letter, name in _MISTAKES.items()}


@exercise
def check_mistakes(names: Mapping[str, str | None]) -> str:
    """`names` must give the set-up behind each letter of `unlabelled_inputs()`."""
    expect_labels(
        names,
        _MISTAKES,
        _MISTAKES.values(),
        "Each label is used once, and one feature cannot tell all five apart. For each set-up, work "
        "out what becomes of a position of 2,400 and of an angle of 0.06.",
    )
    return "You can tell these mistakes from the policy's inputs alone, without playing an episode."


def _bare(n_envs: int = 2, seed: int = 0) -> VecEnv:
    return make_vec_env(millimetre_cartpole, n_envs, seed=seed)


def _only_normalizer(venv: VecEnv) -> Any:
    found = normalizers(venv)
    expect(found, "The env has no VecNormalize, so the policy gets raw readings.")
    expect(len(found) == 1, f"The env normalizes twice: it has {len(found)} VecNormalize wrappers.")
    return found[0]


@exercise
def check_load_for_evaluation(answer: Callable[[Path, VecEnv], VecEnv]) -> str:
    """`answer(path, venv)` must give `venv` with the saved statistics, frozen, and raw rewards."""
    rng = np.random.default_rng(0)
    for features, clip_obs in ((4, 10.0), (2, 1.5)):
        tape = rng.normal(100, 20, (20, features)).astype(np.float32)
        saved: Any = VecNormalize(playback(tape - 10), clip_obs=clip_obs)
        watch(saved)
        bare = playback(tape)
        with TemporaryDirectory() as folder:
            path = Path(folder, f"statistics_{features}.pkl")
            saved.save(str(path))
            venv = answer(path, bare)
        expect(isinstance(venv, VecEnv), f"Return the wrapped env, not {type(venv).__name__}.")
        loaded = _only_normalizer(venv)
        expect(venv.unwrapped is bare, "That is another env. Wrap the one that you were given.")
        expect(not loaded.training, "The statistics still update, so evaluating changes them.")
        expect(
            np.allclose(watch(venv), saved.normalize_obs(tape)),
            "The policy would not get the inputs that the saved wrapper gives.",
        )
        expect(venv.step(np.zeros(1, int))[1] == 1, "Rewards are still scaled: the env pays 1.")
    return "One wrapper with the saved statistics, frozen, and raw rewards."


@exercise
def check_statistics_for(answer: Callable[[Path], Path]) -> str:
    """`answer(checkpoint)` must name the statistics that `CheckpointCallback` saved with it."""
    with TemporaryDirectory() as name:
        pairs = {}
        for (run, prefix), steps in product(
            (("run_1", "ppo"), ("run_1", "rl_model"), ("run_2", "my_7_steps")), (2048, 48, 7)
        ):
            folder = Path(name, run)
            folder.mkdir(exist_ok=True)
            checkpoint = folder / f"{prefix}_{steps}_steps.zip"
            pairs[checkpoint] = folder / f"{prefix}_vecnormalize_{steps}_steps.pkl"
            for path in (
                checkpoint,
                pairs[checkpoint],
                folder / f"{prefix}_replay_buffer_{steps}_steps.pkl",
            ):
                path.touch()
        for checkpoint, wanted in pairs.items():
            given = answer(checkpoint)
            expect(isinstance(given, str | Path), f"Return a path, not {type(given).__name__}.")
            given = Path(given)
            expect(
                given.resolve().parent == wanted.resolve().parent,
                f"For {checkpoint.name} you gave a file outside the checkpoint's folder.",
            )
            expect(
                given.exists(),
                f"For {checkpoint.name} you gave {given.name}, which does not exist.",
            )
            expect(
                given.name == wanted.name,
                f"For {checkpoint.name} you gave {given.name}, which is not that checkpoint's statistics.",
            )
    return "Each checkpoint gets the statistics of its own step."


def _save_frozen(folder: Path, steps: int) -> tuple[PPO, Any]:
    """An agent that trained for `steps`, and whose wrapper was frozen before it was saved."""
    venv = VecNormalize(_bare())
    settings: Any = dict(n_steps=8, batch_size=16, n_epochs=1, policy_kwargs={"net_arch": [8]})
    model = PPO("MlpPolicy", venv, seed=steps, device="cpu", **settings).learn(steps)
    model.save(folder / "model.zip")
    venv.training = venv.norm_reward = False
    venv.save(str(folder / "vecnormalize.pkl"))
    return model, venv


@exercise
def check_resume(answer: Callable[[Path, VecEnv, int], PPO]) -> str:
    """`answer(folder, venv, steps)` must train on from files that were saved frozen."""
    for before, more in ((4 * _STEPS, _STEPS), (6 * _STEPS, 2 * _STEPS)):
        with TemporaryDirectory() as folder:
            saved, saved_env = _save_frozen(Path(folder), before)
            model = answer(Path(folder), _bare(seed=1), more)
        expect(isinstance(model, PPO), f"Return the model, not {type(model).__name__}.")
        old, new = (agent.policy.parameters_to_vector() for agent in (saved, model))
        expect(
            old.shape == new.shape and np.abs(new - old).max() < 0.05,
            "These weights do not continue from the saved ones.",
        )
        venv: Any = model.get_env()
        expect(venv is not None, "The model has no env to train on.")
        live = _only_normalizer(venv)
        counted = round(live.obs_rms.count - saved_env.obs_rms.count)
        expect(counted >= 0, "The statistics started again from nothing.")
        expect(not np.array_equal(old, new), "The weights are as they were saved. Train them on.")
        expect(counted >= more, "The statistics stood still while the agent trained.")
        expect(
            live.ret_rms.count > saved_env.ret_rms.count,
            "The observations' statistics carry on, but the rewards' started again from nothing.",
        )
        expect(live.norm_reward, "The critic learned on scaled rewards, and now gets raw ones.")
        expect(
            model.num_timesteps == before + more,
            f"After {before} steps and then {more} more, the step counter says {model.num_timesteps}.",
        )
    return "The weights, the statistics and the step counter all carry on."
