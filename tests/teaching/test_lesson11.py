import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_normalize

from helpers.teaching import lesson11

PRIVATE = ["learning_rate", "lr_schedule", "clip_range", "tensorboard_log", "config"]


def inside(model):
    return vars(model).get("statistics", {}).get("obs_rms")


def on_env(env):
    return getattr(unwrap_vec_normalize(env), "obs_rms", None)


def outermost(env):
    return env.obs_rms if isinstance(env, VecNormalize) else None


@pytest.mark.parametrize(
    "answer, says",
    [
        (lambda model, env: inside(model) or on_env(env), "Correct."),
        (lambda model, env: inside(model) or getattr(env, "obs_rms", None), "Correct."),
        (lambda model, env: model.get_vec_normalize_env(), "no statistics, and a VecNormalize"),
        (lambda model, env: inside(model) or outermost(env), "a wrapped VecNormalize"),
        (lambda model, env: inside(model) or unwrap_vec_normalize(env).obs_rms, "AttributeError"),
        (lambda model, env: on_env(env), "its own statistics, and a bare env"),
        (lambda model, env: on_env(env) or inside(model), "a new VecNormalize"),
    ],
)
def test_check_find_statistics(verdict, answer, says):
    assert says in verdict(lesson11.check_find_statistics, answer)


def without(*names):
    return lambda model, path: model.save(path, exclude=names)


def in_a_new_model(copy_weights):
    def publish(model, path):
        clean = PPO("MlpPolicy", "Pendulum-v1", device="cpu")
        clean.statistics = model.statistics
        if copy_weights:
            clean.policy.load_state_dict(model.policy.state_dict())
        clean.save(path)

    return publish


@pytest.mark.parametrize(
    "answer, says",
    [
        (without(*PRIVATE), "Correct."),
        (in_a_new_model(copy_weights=True), "Correct."),
        (without(), f"entries: {', '.join(sorted(PRIVATE))}."),
        (without("learning_rate", "lr_schedule", "tensorboard_log"), "clip_range, config."),
        (without(*PRIVATE, "statistics"), "lost its statistics"),
        (in_a_new_model(copy_weights=False), "other actions"),
    ],
)
def test_check_publish(verdict, answer, says):
    assert says in verdict(lesson11.check_publish, answer)
