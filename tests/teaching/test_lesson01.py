import numpy as np
import pytest

from helpers.teaching.lesson01 import check_arrivals, check_move_goal

LAST = "terminal_observation"


def in_place(obs, dones, infos):
    for i in np.flatnonzero(dones):
        obs[i] = infos[i][LAST]
    return obs


def first_only(obs, dones, infos):
    return in_place(obs.copy(), dones & (np.cumsum(dones) == 1), infos)


def by_default(obs, dones, infos):
    return [info.get(LAST, row) for row, info in zip(obs, infos, strict=True)]


def stacked(obs, dones, infos):
    return np.stack([infos[i][LAST] if done else obs[i] for i, done in enumerate(dones)])


def set_goal(venv, index, goal):
    venv.env_method("set_wrapper_attr", "goal", goal, indices=[index])


def one_layer_down(venv, index, goal):
    venv.envs[index].env.goal = goal


@pytest.mark.parametrize(
    ("check", "answer", "message"),
    [
        (check_arrivals, lambda obs, dones, infos: obs, "ended on this step"),
        (check_arrivals, lambda obs, dones, infos: np.full_like(obs, 2), "goes on"),
        (check_arrivals, lambda obs, dones, _: np.where(dones[:, None], 4, obs), "you report 4"),
        (check_arrivals, first_only, "ended on this step"),
        (check_arrivals, in_place, "You wrote into obs"),
        (check_arrivals, lambda o, d, infos: [i[LAST] for i in infos], "KeyError"),
        (check_arrivals, lambda o, d, infos: [i[LAST] for i in infos if LAST in i], "shape"),
        (check_arrivals, stacked, "Correct."),
        (check_arrivals, by_default, "Correct."),
        (
            check_move_goal,
            lambda v, i, goal: v.set_attr("goal", goal, i),
            "have [3, 3, 3] steps left",
        ),
        (check_move_goal, one_layer_down, "have [3, 3, 3] steps left"),
        (check_move_goal, lambda v, i, goal: set_goal(v, i, 2), "have [3, 1, 3]"),
        (
            check_move_goal,
            lambda v, i, g: v.env_method("set_wrapper_attr", "goal", g),
            "have [6, 6, 6]",
        ),
        (check_move_goal, lambda v, i, g: (set_goal(v, i, g), v.reset()), "have [4, 7, 4]"),
        (check_move_goal, set_goal, "Correct."),
        (check_move_goal, lambda v, i, g: setattr(v.envs[i].unwrapped, "goal", g), "Correct."),
    ],
)
def test_each_answer_gets_its_message(check, answer, message, verdict):
    shown = verdict(check, answer)
    assert message in shown
    assert shown.startswith("Not yet.") == (message != "Correct.")
