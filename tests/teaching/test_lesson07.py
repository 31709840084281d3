import pytest
from stable_baselines3.common.vec_env import (
    VecNormalize,
    sync_envs_normalization,
    unwrap_vec_normalize,
)

from helpers.teaching.lesson07 import check_freeze, check_sync


def switch_off(find, *names):
    def answer(venv):
        if wrapper := find(venv):
            vars(wrapper).update(dict.fromkeys(names, False))

    return answer


def walks_down(venv):
    while venv is not None:
        if isinstance(venv, VecNormalize):
            venv.training = venv.norm_reward = False
        venv = vars(venv).get("venv")


def with_zeros(venv):
    if wrapper := unwrap_vec_normalize(venv):
        wrapper.training, wrapper.norm_reward = 0, 0
    return venv


def assumes_a_wrapper(venv):
    wrapper = unwrap_vec_normalize(venv)
    wrapper.training = wrapper.norm_reward = False


def one_down(venv):
    return venv if isinstance(venv, VecNormalize) else venv.venv


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (with_zeros, "Correct."),
        (walks_down, "Correct."),
        (switch_off(lambda v: v, "training", "norm_reward"), "With 1 wrapper outside"),
        (switch_off(one_down, "training", "norm_reward"), "With 2 wrappers outside"),
        (lambda v: v.set_attr("training", False), "still updates"),
        (switch_off(unwrap_vec_normalize, "training"), "still scaled"),
        (switch_off(unwrap_vec_normalize, "training", "norm_reward", "norm_obs"), "have changed"),
        (assumes_a_wrapper, "without VecNormalize"),
    ],
)
def test_freeze(verdict, answer, message):
    assert message in verdict(check_freeze, answer)


def sync(*copied, **switches):
    def answer(train, evaluation):
        sync_envs_normalization(train, evaluation)
        vars(evaluation).update({name: getattr(train, name) for name in copied}, **switches)

    return answer


def by_hand(train, evaluation):
    evaluation.obs_rms = train.obs_rms.copy()
    evaluation.clip_obs, evaluation.epsilon = train.clip_obs, train.epsilon
    evaluation.training = evaluation.norm_reward = False


def freezes_both(train, evaluation):
    by_hand(train, evaluation)
    train.training = False


FROZEN = dict(training=False, norm_reward=False)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (sync("clip_obs", "epsilon", **FROZEN), "Correct."),
        (by_hand, "Correct."),
        (freezes_both, "training env changed"),
        (
            lambda train, evaluation: sync_envs_normalization(evaluation, train),
            "training env changed",
        ),
        (lambda train, evaluation: None, "another input than the training env does."),
        (sync("obs_rms", "clip_obs", "epsilon", **FROZEN), "whenever training steps"),
        (sync("epsilon", **FROZEN), "not built with the defaults"),
        (sync("clip_obs", **FROZEN), "not built with the defaults"),
        (sync("clip_obs", "epsilon"), "drift"),
        (sync("clip_obs", "epsilon", training=False), "still scaled"),
    ],
)
def test_sync(verdict, answer, message):
    assert message in verdict(check_sync, answer)
