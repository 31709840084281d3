import pytest
from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_normalize

from helpers.teaching.checks import lesson11 as check


def by_walking(model, eval_env):
    for env in (eval_env, model.get_env()):
        while env is not None:
            if isinstance(env, VecNormalize):
                return env
            env = vars(env).get("venv")
    return None


def outermost_only(model, env):
    return env if isinstance(env, VecNormalize) else model.get_vec_normalize_env()


def frozen(norm):
    return norm is not None and not norm.training and not norm.norm_reward


def with_count(enough):
    return lambda model, norm: frozen(norm) and enough(norm.obs_rms.count, model.num_timesteps)


def ignores_rewards(model, norm):
    return norm and not norm.training and norm.obs_rms.count >= model.num_timesteps / 2


def assumes_a_wrapper(model, norm):
    return 2 * norm.obs_rms.count >= model.num_timesteps and frozen(norm)


def by_ratio(model, norm):
    return norm and frozen(norm) and model.num_timesteps / norm.obs_rms.count <= 2


@pytest.mark.parametrize(
    "judge, answer",
    [
        (
            check.check_find_statistics,
            lambda model, env: unwrap_vec_normalize(env) or model.get_vec_normalize_env(),
        ),
        (check.check_find_statistics, by_walking),
        (check.check_ready_to_share, with_count(lambda count, steps: 2 * count >= steps)),
        (check.check_ready_to_share, by_ratio),
    ],
)
def test_right(verdict, judge, answer):
    assert verdict(judge, answer).startswith("Correct.")


@pytest.mark.parametrize(
    "judge, answer, why",
    [
        (check.check_find_statistics, lambda model, env: unwrap_vec_normalize(env), "bare"),
        (check.check_find_statistics, outermost_only, "a wrapper around"),
        (
            check.check_find_statistics,
            lambda model, env: model.get_vec_normalize_env() or unwrap_vec_normalize(env),
            "each have",
        ),
        (check.check_ready_to_share, with_count(lambda count, _: count > 1), "lets through"),
        (check.check_ready_to_share, with_count(lambda count, _: count >= 500), "200 steps"),
        (check.check_ready_to_share, with_count(lambda count, steps: count >= steps), "of 550"),
        (check.check_ready_to_share, with_count(lambda count, steps: count > steps / 2), "of 500"),
        (check.check_ready_to_share, ignores_rewards, "still scales"),
        (check.check_ready_to_share, assumes_a_wrapper, "norm is None"),
        (
            check.check_ready_to_share,
            lambda model, norm: norm and norm.obs_rms.count >= model.num_timesteps / 2,
            "still updating",
        ),
    ],
)
def test_wrong(verdict, judge, answer, why):
    said = verdict(judge, answer)
    assert said.startswith("Not yet.") and why in said
