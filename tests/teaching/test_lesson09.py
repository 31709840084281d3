import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from helpers.teaching import lesson09
from helpers.teaching.lesson09 import check_final_position, check_formula


def scaled(obs, stats):
    return (obs - stats["obs_rms"].mean) / np.sqrt(stats["obs_rms"].var + stats["epsilon"])


def epsilon_outside(obs, stats):
    z = (obs - stats["obs_rms"].mean) / (np.sqrt(stats["obs_rms"].var) + stats["epsilon"])
    return z.clip(-stats["clip_obs"], stats["clip_obs"])


def clipped(obs, stats):
    return scaled(obs, stats).clip(-stats["clip_obs"], stats["clip_obs"])


def last(infos):
    return infos[0]["terminal_observation"]


def undone_by_hand(venv, obs, infos):
    return list(last(infos) * venv.obs_rms.var**0.5 + venv.obs_rms.mean)[:2]


@pytest.mark.parametrize(
    "check, answer, message",
    [
        (check_formula, lambda x, s: clipped(x, s).tolist(), "Correct."),
        (check_formula, lambda x, s: clipped(x, s).astype(np.float32), "Correct."),
        (check_formula, scaled, "far from the mean"),
        (check_formula, lambda x, s: scaled(x, s).clip(-10, 10), "settings"),
        (check_formula, epsilon_outside, "another setting"),
        (check_formula, lambda x, s: clipped(x, s | {"epsilon": 1e-8}), "another setting"),
        (check_formula, lambda x, s: clipped(x, s | {"epsilon": 0}), "never changed"),
        (check_final_position, lambda v, _, i: tuple(v.unnormalize_obs(last(i))[:2]), "Correct."),
        (check_final_position, undone_by_hand, "Correct."),
        (check_final_position, lambda *_: [23.7, 13.8], "you log"),
        (check_final_position, lambda venv, obs, infos: last(infos)[:2], "units"),
        (check_final_position, lambda venv, *_: venv.get_attr("target")[0], "you log"),
        (check_final_position, lambda v, _, infos: v.unnormalize_obs(last(infos)), "shape"),
        (check_final_position, lambda venv, obs, _: venv.unnormalize_obs(obs)[0, :2], "you log"),
    ],
)
def test_answers(verdict, check, answer, message):
    assert message in verdict(check, answer)


@pytest.mark.parametrize(
    "aim, because, message",
    [
        (0, "Unfamiliar states", "Correct."),
        (0, "too few steps", "Now give the reason"),
        (0, None, "Now give the reason"),
        (10, "unfamiliar states", "must end within 6 mm"),
    ],
)
def test_an_agent_must_hold_and_be_explained(verdict, monkeypatch, aim, because, message):
    monkeypatch.setattr(lesson09, "show", lambda *_: None)
    venv = VecNormalize(make_vec_env(lesson09.Positioner), norm_obs=False)
    model = PPO("MlpPolicy", venv, device="cpu")
    model.predict = lambda obs, deterministic: ((obs[2:] + aim) / 10, None)
    assert message in verdict(lambda agent: lesson09.check_holding(agent, because), model)
