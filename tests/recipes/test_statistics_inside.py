"""`model.statistics` in plain SB3: every zip holds its own step's, and the loading script stops on stale ones."""

import ast
import io
from copy import deepcopy

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from tests.recipes.own_env import Battery, GoalBattery
from tests.scripts import recipe

STEPS = 32
NET = dict(net_arch=[4])
ON = dict(n_steps=8, policy_kwargs=NET)
EPOCHS = ON | dict(batch_size=16, n_epochs=2)
OFF = dict(buffer_size=128, learning_starts=18, batch_size=4, train_freq=2, policy_kwargs=NET)
OPTIONS = dict.fromkeys(["DDPG", "DQN", "SAC", "TD3", "CrossQ", "QRDQN", "TQC"], OFF) | dict(
    A2C=ON,
    PPO=EPOCHS,
    MaskablePPO=EPOCHS,
    RecurrentPPO=EPOCHS | dict(policy_kwargs=NET | dict(lstm_hidden_size=4)),
    TRPO=ON | dict(batch_size=16, n_critic_updates=1, cg_max_steps=2),
    ARS=dict(n_delta=1, n_eval_episodes=2, policy_kwargs=NET),
)
ALGORITHMS = {
    name: each
    for name, each in (vars(sb3) | vars(sb3_contrib)).items()
    if isinstance(each, type) and issubclass(each, BaseAlgorithm)
}
CASES = [(name, "Box") for name in ALGORITHMS] + [("PPO", "Dict"), ("SAC", "HER")]
CASES += [("PPO", "stack"), ("DQN", "stack")]


class MaskedBattery(Battery):
    def action_masks(self):
        return [True, True, False]


def check_statistics(model):
    """The evaluation recipe's own function."""
    (node,) = (
        each
        for each in ast.parse(recipe("evaluate")).body
        if getattr(each, "name", "") == "check_statistics"
    )
    exec(ast.unparse(node), names := {"BaseAlgorithm": BaseAlgorithm, "np": np})
    names["check_statistics"](model)


def new_venv(name, kind, **options):
    power = None if name in ("DQN", "QRDQN", "MaskablePPO") else 1.0
    env = GoalBattery if kind in ("Dict", "HER") else MaskedBattery
    n_envs = 1 if name == "ARS" else 2  # with more, ARS miscounts its own steps
    venv = make_vec_env(lambda: env(50, 0.1, power), n_envs, **options)
    return VecNormalize(VecFrameStack(venv, 2) if kind == "stack" else venv)


def new_model(name, kind, venv):
    policy = "MultiInputPolicy" if kind in ("Dict", "HER") else "MlpPolicy"
    policy = "MlpLstmPolicy" if name == "RecurrentPPO" else policy
    her = dict(replay_buffer_class=sb3.HerReplayBuffer) if kind == "HER" else {}
    options = deepcopy(OPTIONS[name])  # SB3 writes into policy_kwargs
    model = ALGORITHMS[name](policy, venv, seed=0, device="cpu", **options, **her)
    model.statistics = dict(
        obs_rms=venv.obs_rms, ret_rms=venv.ret_rms, clip_obs=venv.clip_obs, epsilon=venv.epsilon
    )
    return model


def reloaded(model, venv):
    model.save(file := io.BytesIO())
    copy = type(model).load(file, venv, device="cpu")
    if getattr(model, "replay_buffer", None):
        model.save_replay_buffer(file := io.BytesIO())
        file.seek(0)
        copy.load_replay_buffer(file, truncate_last_traj=False)
    return copy


def assert_normalizes_as(venv, model, name, kind):
    other = new_venv(name, kind)
    vars(other).update(model.statistics, norm_obs_keys=venv.norm_obs_keys)
    obs = other.venv.reset()
    np.testing.assert_equal(other.normalize_obs(obs), venv.normalize_obs(obs))
    assert other.ret_rms.var == venv.ret_rms.var != 1


@pytest.mark.parametrize("name, kind", CASES)
def test_the_zip_stays_current_through_resuming_and_stale_ones_are_stopped(name, kind):
    venv = new_venv(name, kind)
    model = new_model(name, kind, venv).learn(STEPS)
    check_statistics(first := reloaded(model, new_venv(name, kind)))
    assert_normalizes_as(venv, first, name, kind)

    # ARS, whose updates have no fixed length, cannot be caught after a reset counter.
    for reset in (False, True):
        for shared in (True, False)[: 1 if reset and name == "ARS" else 2]:
            resumed = reloaded(model, venv := new_venv(name, kind))
            if shared:
                vars(venv).update(resumed.statistics)
            resumed.learning_starts = 0
            resumed.learn(STEPS, reset_num_timesteps=reset)
            saved = reloaded(resumed, new_venv(name, kind))
            if shared:
                check_statistics(saved)
                assert_normalizes_as(venv, saved, name, kind)
            else:
                with pytest.raises(SystemExit, match="stale"):
                    check_statistics(saved)


def test_statistics_that_are_frozen_on_purpose_pass_and_stay_frozen():
    model = new_model("PPO", "Box", new_venv("PPO", "Box")).learn(STEPS)
    model.statistics["training"] = False
    for _ in range(2):
        model = reloaded(model, venv := new_venv("PPO", "Box"))
        vars(venv).update(model.statistics)
        check_statistics(model.learn(STEPS, reset_num_timesteps=False))
    assert round(venv.ret_rms.count) == STEPS and model.num_timesteps == 3 * STEPS


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_stock_callbacks_save_the_statistics_of_their_own_step(name, tmp_path):
    eval_env = new_venv(name, "Box")
    eval_env.training = False
    callbacks = [
        CheckpointCallback(5, tmp_path, "at", save_vecnormalize=True),
        EvalCallback(eval_env, eval_freq=5, best_model_save_path=tmp_path, n_eval_episodes=1),
    ]
    new_model(name, "Box", new_venv(name, "Box")).learn(STEPS, callbacks)
    assert len(paths := list(tmp_path.glob("*.zip"))) == 4
    for path in paths:
        check_statistics(model := ALGORITHMS[name].load(path, device="cpu"))
        beside = tmp_path / f"at_vecnormalize_{model.num_timesteps}_steps.pkl"
        assert_normalizes_as(VecNormalize.load(beside, eval_env.venv), model, name, "Box")


@pytest.mark.slow
def test_workers_change_nothing():
    venv = new_venv("PPO", "Box", vec_env_cls=SubprocVecEnv)
    model = new_model("PPO", "Box", venv).learn(STEPS)
    venv.close()
    check_statistics(saved := reloaded(model, None))
    assert_normalizes_as(venv, saved, "PPO", "Box")
