import numpy as np
import pytest

from helpers.teaching.checks import lesson09 as check


def scaled(obs, stats):
    return (obs - stats.obs_rms.mean) / np.sqrt(stats.obs_rms.var + stats.epsilon)


def epsilon_outside(obs, stats):
    z = (obs - stats.obs_rms.mean) / (np.sqrt(stats.obs_rms.var) + stats.epsilon)
    return np.float32(z.clip(-stats.clip_obs, stats.clip_obs))


def clipped(obs, stats):
    return scaled(obs, stats).clip(-stats.clip_obs, stats.clip_obs)


def with_epsilon(epsilon):
    def normalize(obs, stats):
        stats.epsilon = epsilon
        return clipped(obs, stats)

    return normalize


def last(infos):
    return infos[0]["terminal_observation"]


def undone_by_hand(venv, obs, infos):
    return list(last(infos) * venv.obs_rms.var**0.5 + venv.obs_rms.mean)[:2]


def loop(flag=None, clear=True, update=True, remember=True, act=True):
    def sort_parcels(model, env, parcels):
        state = None
        for _ in range(parcels):
            obs, done, first = env.reset()[0], False, True
            state = None if clear else state
            while not done:
                action, new = model.predict(obs, state, flag and flag(first), deterministic=True)
                following, _, done, _, _ = env.step(action if act else 1 - action)
                obs, state = following if update else obs, new if remember else None
                first = False

    return sort_parcels


def with_a_batch_of_one(model, env, parcels):
    for number in range(parcels):
        obs, state, done = env.reset(seed=number)[0], None, False
        while not done:
            actions, state = model.predict(observation=obs[None], state=state, deterministic=True)
            obs, _, done, _, _ = env.step(int(actions[0]))


def never_ends(model, env, parcels):
    obs, _ = env.reset()
    for _ in range(1000):
        model.predict(obs)


RIGS = {"A": "time limit", "B": "nothing", "C": "arrival"}


@pytest.mark.parametrize(
    "judge, answer",
    [
        (check.check_normalize, lambda x, s: clipped(x, s).tolist()),
        (check.check_normalize, lambda x, s: clipped(x, s).astype(np.float32)),
        (check.check_final_position, lambda v, _, infos: tuple(v.unnormalize_obs(last(infos))[:2])),
        (check.check_final_position, undone_by_hand),
        (check.check_sort_parcels, with_a_batch_of_one),
        (check.check_sort_parcels, loop(flag=bool, clear=False)),
        (check.check_sort_parcels, loop(flag=lambda first: np.array([first]), clear=False)),
        (check.check_rigs, {"a": "TimeLimit", "b": "nothing", "c": "arrival"}),
        (check.check_rigs, {"C": "Arrival", "B": "nothing ", "A": "time_limit"}),
    ],
)
def test_right(verdict, judge, answer):
    assert verdict(judge, answer).startswith("Correct.")


@pytest.mark.parametrize(
    "judge, answer, why",
    [
        (check.check_normalize, scaled, "far from the mean"),
        (check.check_normalize, lambda x, s: np.float32(scaled(x, s).clip(-10, 10)), "settings"),
        (check.check_normalize, epsilon_outside, "another setting"),
        (check.check_normalize, with_epsilon(1e-8), "another setting"),
        (check.check_normalize, with_epsilon(0), "never changed"),
        (check.check_normalize, lambda x, s: s.normalize_obs(x), "calls normalize_obs"),
        (check.check_final_position, lambda *_: [30, 15], "you log"),
        (check.check_final_position, lambda *_: [23.7, 13.8], "you log"),
        (check.check_final_position, lambda venv, obs, infos: last(infos)[:2], "units"),
        (check.check_final_position, lambda venv, *_: venv.get_attr("target")[0], "you log"),
        (check.check_final_position, lambda v, _, infos: v.unnormalize_obs(last(infos)), "shape"),
        (check.check_final_position, lambda venv, obs, _: venv.unnormalize_obs(obs)[0, :2], "log"),
        (check.check_sort_parcels, loop(update=False), "old observation"),
        (check.check_sort_parcels, loop(clear=False), "still holds"),
        (check.check_sort_parcels, loop(remember=False), "has lost"),
        (check.check_sort_parcels, loop(flag=lambda first: np.array([True])), "has lost"),
        (check.check_sort_parcels, loop(act=False), "policy's action"),
        (check.check_sort_parcels, lambda *_: None, "0 steps"),
        (check.check_sort_parcels, never_ends, "goes on"),
        (check.check_rigs, RIGS | {"A": "arrival"}, "does not fit"),
        (check.check_rigs, RIGS | {"B": "time limit"}, "does not fit"),
        (check.check_rigs, RIGS | {"C": "done"}, "one of"),
        (check.check_rigs, {"A": "time limit"}, "keys"),
    ],
)
def test_wrong(verdict, judge, answer, why):
    said = verdict(judge, answer)
    assert said.startswith("Not yet.") and why in said
