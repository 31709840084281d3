"""Each fault is built for real and found. Then its printed fix is run, and must clear it."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import (
    CallbackList,
    CheckpointCallback,
    EvalCallback,
    EveryNTimesteps,
)
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecCheckNan,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from helpers import FrozenNormalize, Normalizer
from helpers.runtime.findings import CODES
from tests.agents import small
from tests.envs import RandomEnv
from tests.training.diagnosis.setups import (
    CAMERA,
    CLASSES,
    DICT,
    IMAGE,
    attach,
    envs,
    examine,
    frozen,
    limited,
    loaded,
    reading,
    saved,
)
from tests.training.setups import Slots

FAULTS = []


def fault(code, **variants):
    def register(build):
        for values in itertools.product(*variants.values()):
            options = dict(zip(variants, values, strict=True))
            names = [
                getattr(v, "__name__", v if isinstance(v, str) else type(v).__name__)
                for v in values
            ]
            FAULTS.append(pytest.param(code, build, options, id="-".join([build.__name__, *names])))
        return build

    return register


def new(venv, algorithm=PPO, **settings):
    return small(algorithm, venv, 0, **settings)


BOTH, SPACES = [PPO, SAC], [RandomEnv, DICT]


@fault("stats-missing", algorithm=BOTH, make=SPACES)
def loaded_and_evaluated_bare(algorithm, make):
    saved(algorithm, make)
    return dict(model=algorithm.load("model.zip"), eval_env=VecCheckNan(envs(make)))


@fault("stats-missing", kind=CLASSES)
def resumed_bare(kind):
    saved()
    return dict(model=PPO.load("model.zip", envs(kind=kind)), total_timesteps=1000)


@fault("stats-missing")
def plain_eval_env():
    return dict(model=saved(), eval_env=RandomEnv())


@fault("stats-new", algorithm=BOTH, make=SPACES)
def resumed_on_a_new_wrapper(algorithm, make):
    saved(algorithm, make)
    return dict(model=algorithm.load("model.zip", VecNormalize(envs(make))))


@fault("stats-new")
def evaluated_on_a_used_new_wrapper():
    saved()
    eval_env = VecNormalize(envs())
    eval_env.reset()
    eval_env.training = False
    return dict(model=PPO.load("model.zip"), eval_env=eval_env)


@fault("stats-doubled", make=SPACES)
def loaded_on_top(make):
    saved(PPO, make)
    return dict(model=PPO.load("model.zip"), eval_env=loaded(VecCheckNan(VecNormalize(envs(make)))))


@fault("stats-foreign", algorithm=BOTH)
def statistics_of_another_env(algorithm):
    saved(algorithm, reading(lambda obs: obs / 100 - 3)).env.save("other.pkl")
    saved(algorithm, reading(lambda obs: obs))
    return dict(model=algorithm.load("model.zip"), eval_env=loaded(envs(reading(abs)), "other.pkl"))


@fault("stats-foreign", algorithm=BOTH)
def frozen_normalize_with_another_envs_statistics(algorithm):
    other = Normalizer.from_vec_env(saved(algorithm, reading(lambda obs: obs / 100 - 3)).env)
    saved(algorithm)
    return dict(model=algorithm.load("model.zip"), eval_env=FrozenNormalize(RandomEnv(), other))


@fault("stats-other-step", algorithm=BOTH, has_env=["with env", "without"])
def statistics_of_an_earlier_step(algorithm, has_env):
    saved(algorithm, steps=96).env.save("early.pkl")
    model = saved(algorithm)
    model = model if has_env == "with env" else algorithm.load("model.zip")
    return dict(model=model, eval_env=loaded(envs(), "early.pkl"))


@fault("stats-frozen", algorithm=BOTH)
def resumed_frozen(algorithm):
    saved(algorithm)
    return dict(model=algorithm.load("model.zip", loaded(envs())), total_timesteps=1000)


@fault("stats-not-saved")
def checkpoints_without_statistics():
    callback = [EveryNTimesteps(100, CheckpointCallback(1, "."))]
    return dict(model=new(VecNormalize(envs())), callback=callback)


@fault("stats-not-saved")
def best_model_without_statistics():
    callback = EvalCallback(frozen(envs()), eval_freq=8, best_model_save_path="best")
    return dict(model=new(VecNormalize(envs())), callback=callback)


@fault("worker-dead", kind=["subproc", "grouped"])
def killed_worker(kind):
    model = new(VecNormalize(base := envs(kind=kind)))
    process = base.processes[1] if kind == "subproc" else base.workers[0].process
    process.kill()
    process.join()
    return dict(model=model)


@fault("monitor-outside", inner=["Monitor", "none"])
def monitor_outside(inner):
    base = envs() if inner == "Monitor" else DummyVecEnv([RandomEnv])
    return dict(model=new(VecCheckNan(VecMonitor(VecFrameStack(VecNormalize(base), 2)))))


@fault("monitor-outside", kind=CLASSES)
def monitor_outside_gymnasiums_scaling(kind):
    return dict(model=new(envs(lambda: gym.wrappers.NormalizeReward(RandomEnv()), kind=kind)))


@fault("monitor-missing", algorithm=BOTH)
def no_monitor(algorithm):
    return dict(model=new(VecNormalize(DummyVecEnv([RandomEnv])), algorithm))


@fault("replay-shape")
def sac_normalized_inside_a_frame_stack():
    return dict(model=new(VecFrameStack(VecNormalize(envs()), 3), SAC))


@fault("replay-shape", space=[IMAGE, CAMERA])
def sac_normalized_around_channel_last_images(space):
    settings = {"norm_obs": False} if space is IMAGE else {"norm_obs_keys": ["state"]}
    return dict(model=new(VecNormalize(envs(space), **settings), SAC))


@fault("stack-truncates")
def bytes_normalized_inside_a_frame_stack():
    ram = gym.spaces.Box(0, 255, (4,), np.uint8)
    return dict(model=new(VecFrameStack(VecNormalize(envs(ram)), 2)), learns=False)


@fault("image-normalized")
def image_key_normalized():
    return dict(
        model=new(VecNormalize(envs(CAMERA))), make_env=lambda: RandomEnv(CAMERA), learns=False
    )


@fault("gamma-differs", algorithm=BOTH)
def unequal_gamma(algorithm):
    return dict(model=new(VecCheckNan(VecNormalize(envs())), algorithm, gamma=0.9))


@fault("masks-dropped")
def masked_model_under_the_plain_callback():
    callback = [EvalCallback(envs(Slots, seed=1), eval_freq=8, best_model_save_path="best")]
    return dict(model=new(envs(Slots), MaskablePPO), callback=callback)


@fault("model-untrained")
def load_called_on_an_instance():
    saved()
    model = new(eval_env := loaded(envs()))
    model.load("model.zip")
    return dict(model=model, eval_env=eval_env)


@fault("eval-updating")
def nested_callback_with_an_unfrozen_env():
    inner = EvalCallback(VecNormalize(envs()), eval_freq=1)
    callback = [CallbackList([EveryNTimesteps(100, CallbackList([inner]))])]
    return dict(model=new(VecNormalize(envs())), callback=callback)


@fault("eval-is-training")
def callback_on_the_training_env():
    venv = VecFrameStack(VecNormalize(envs()), 2)
    return dict(model=new(venv), callback=EvalCallback(venv, eval_freq=8))


@fault("freeze-missed")
def frozen_on_an_outer_wrapper():
    model, eval_env = saved(), VecCheckNan(loaded(envs(), training=True))
    eval_env.training = False
    return dict(model=model, eval_env=eval_env)


@fault("freeze-missed", kind=CLASSES)
def frozen_with_set_attr(kind):
    model, eval_env = saved(), loaded(envs(kind=kind), training=True)
    eval_env.set_attr("training", False)
    return dict(model=model, eval_env=eval_env)


@fault("eval-settings", name=["clip_obs", "epsilon", "norm_obs", "norm_obs_keys"])
def unequal_settings(name):
    value = {"clip_obs": 2.0, "epsilon": 0.1, "norm_obs": False, "norm_obs_keys": ["a"]}[name]
    callback = EvalCallback(frozen(envs(DICT), **{name: value}), eval_freq=8)
    return dict(model=new(VecNormalize(envs(DICT))), callback=callback)


@fault("stats-unexpected", algorithm=BOTH)
def only_the_eval_env_is_normalized(algorithm):
    return dict(model=new(envs(), algorithm), callback=EvalCallback(frozen(envs()), eval_freq=8))


@fault("eval-stack")
def automatic_transpose_on_one_side():
    callback = EvalCallback(frozen(envs(IMAGE), norm_obs=False), eval_freq=8)
    return dict(model=new(VecNormalize(envs(IMAGE), norm_obs=False)), callback=callback)


@fault("eval-stack")
def frames_stacked_in_training_alone():
    return dict(model=new(VecFrameStack(envs(), 2)), eval_env=envs())


@fault("callback-interval", kind=[EvalCallback, CheckpointCallback])
def interval_in_vector_steps(kind):
    callback = kind(envs(), eval_freq=256) if kind is EvalCallback else kind(256, ".")
    return dict(model=new(envs(n=8)), callback=[CallbackList([callback])], total_timesteps=1024)


@fault("few-rollouts")
def default_rollouts_on_eight_envs():
    return dict(model=PPO("MlpPolicy", envs(n=8)), total_timesteps=32_768, learns=False)


@fault("few-rollouts")
def short_rollouts_on_many_envs():
    return dict(model=new(envs(n=16)), total_timesteps=256, learns=False)


@fault("few-updates")
def default_updates_on_eight_envs():
    return dict(model=new(envs(n=8), SAC))


def seeded_alike():
    env = RandomEnv()
    env.reset(seed=3)
    return env


@fault("seeds-shared", kind=CLASSES)
def every_env_has_one_seed(kind):
    venv = envs(seeded_alike, kind=kind)
    venv._reset_seeds()  # as when the VecEnv is made without make_vec_env
    return dict(model=PPO("MlpPolicy", venv, n_steps=8, batch_size=16))


class OwnGenerator(RandomEnv):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)


@fault("seeds-shared")
def every_env_has_the_same_generator():
    return dict(model=new(envs(OwnGenerator)))


class Noisy(RandomEnv):
    def step(self, action):
        return super().step(action + np.random.normal())


@fault("global-random", kind=["dummy", "grouped"])
def global_numpy_randomness(kind):
    return dict(model=new(envs(Noisy, kind=kind)), steps=4)


class Windy(RandomEnv):
    wind = 0


@fault("attribute-shadowed", kind=CLASSES)
def set_attr_on_a_wrapper(kind):
    venv = envs(Windy, kind=kind)
    venv.set_attr("wind", 3)
    return dict(model=new(VecNormalize(venv)))


@fault("gym-normalizer", kind=CLASSES)
def gymnasiums_normalizer(kind):
    venv = envs(lambda: gym.wrappers.NormalizeObservation(RandomEnv()), kind=kind)
    return dict(model=new(venv), learns=False)


def damaged(value, make=RandomEnv):
    model = saved(PPO, make)
    rms = model.env.obs_rms["b"] if make is DICT else model.env.obs_rms
    with np.errstate(all="ignore"):
        rms.update(np.array([rms.mean, [value, *rms.mean[1:]]]))
    return dict(model=model)


@fault("stats-not-finite", value=["nan", "inf"], make=SPACES)
def one_bad_observation(value, make):
    return damaged(float(value), make)


@fault("stats-outlier", make=SPACES)
def one_huge_observation(make):
    return damaged(1e12, make)


@fault("inputs-clipped")
def statistics_in_other_units():
    saved(PPO, reading(lambda obs: obs / 100)).env.save("other.pkl")
    saved(PPO, reading(abs))
    return dict(
        model=PPO.load("model.zip"), eval_env=loaded(envs(reading(abs)), "other.pkl"), steps=100
    )


@fault("inputs-unscaled", when=["before training", "after training", "rewards only"])
def raw_features_in_the_hundred_thousands(when):
    venv = envs(reading(lambda obs: obs * [1e4, 1, 1]))
    if when == "after training":
        return dict(model=small(PPO, venv), learns=False)
    venv = VecNormalize(venv, norm_obs=False) if when == "rewards only" else venv
    return dict(model=new(venv), steps=8, learns=False)


@fault("inputs-unscaled")
def a_large_key_left_out_of_the_normalization():
    space = gym.spaces.Dict(a=DICT["a"], b=gym.spaces.Box(1e5, 2e5, (2,)))
    return dict(model=new(VecNormalize(envs(space), norm_obs_keys=["a"])), steps=8, learns=False)


@fault("dtype-truncates", kind=CLASSES)
def fractions_in_an_integer_space(kind):
    def make():
        space = gym.spaces.Box(0, 99, (3,), np.int32)
        return gym.wrappers.TransformObservation(RandomEnv(), lambda obs: obs, space)

    steps = 20 if kind == "grouped" else 2  # it casts all but an episode's last observation
    return dict(model=new(envs(make, kind=kind)), steps=steps, learns=False)


@fault("time-limit-outside", kind=CLASSES)
def the_only_time_limit_is_outside_the_monitor(kind):
    return dict(model=new(envs(seed=1)), callback=EvalCallback(limited(RandomEnv, 3, kind=kind)))


@fault("time-limit-outside")
def the_shorter_time_limit_is_outside_the_monitor():
    return dict(model=new(limited(RandomEnv, 3, inside=5)))


def resumed_with_the_file(algorithm):
    model = attach(new(VecNormalize(envs()), algorithm)).learn(32)
    model.save("model.zip")
    model.env.save("vecnormalize.pkl")
    return algorithm.load("model.zip", loaded(envs(), training=True))


@fault("stats-stale", algorithm=BOTH)
def trained_on_without_attaching_again(algorithm):
    return dict(model=resumed_with_the_file(algorithm).learn(32, reset_num_timesteps=False))


@fault("stats-stale")
def about_to_train_on_without_attaching_again():
    return dict(model=resumed_with_the_file(PPO), total_timesteps=1000)


@fault("stats-missing")
def the_zip_alone_on_a_bare_env():
    attach(saved()).save("model.zip")
    Path("vecnormalize.pkl").unlink()
    return dict(model=PPO.load("model.zip"), eval_env=envs())


@fault("stats-new")
def trained_on_under_a_new_wrapper():
    saved()
    model = PPO.load("model.zip", VecNormalize(envs()))
    return dict(model=model.learn(32, reset_num_timesteps=False))


@pytest.mark.parametrize("code, build, options", FAULTS)
def test_fault_is_found_and_its_fix_clears_it(code, build, options):
    setup = {"make_env": RandomEnv, **build(**options)}
    found = [finding for finding in examine(setup).problems if finding.code == code]
    assert found, examine(setup)
    exec(found[0].fix, setup)
    assert not examine(setup).problems, f"{found[0]}\n\n{examine(setup)}"
    if setup["model"].env is not None and setup.get("learns", True):
        setup["model"].learn(48, callback=setup.get("callback"))


def test_the_fix_for_set_attr_reaches_the_env():
    setup = set_attr_on_a_wrapper("dummy")
    exec(examine(setup).errors[0].fix, setup)
    assert [env.wind for env in setup["model"].env.get_attr("unwrapped")] == [3, 3]


def test_a_constant_feature_is_a_note_until_it_moves_and_varying_it_is_the_cure():
    def report(trained, used):
        model = saved(PPO, reading(lambda obs: [*obs[:2], trained(obs)]))
        eval_env = loaded(envs(reading(lambda obs: [*obs[:2], used])))
        found = examine(dict(model=model, eval_env=eval_env, steps=20)).findings
        return [finding.severity for finding in found if finding.code == "constant-feature"]

    assert report(lambda obs: 0, 0) == ["note"]
    assert report(lambda obs: 0, 0.01) == ["warning", "note"]
    assert report(lambda obs: obs[2] / 2500, 0.01) == []


def test_a_fall_in_score_shows_only_when_it_may_play():
    worse = envs(lambda: gym.wrappers.TransformReward(RandomEnv(), lambda reward: reward - 50))
    setup = dict(model=saved(), eval_env=loaded(worse))
    assert not examine(setup).problems
    assert [each.code for each in examine(setup | {"steps": 200}).problems] == ["score-dropped"]


def test_what_needs_no_action_is_a_note():
    callback = EvalCallback(envs(seed=1))
    report = examine(dict(model=new(envs(kind="subproc"), RecurrentPPO), callback=callback))
    assert not report.problems
    assert {each.code for each in report.findings} == {
        "eval-class",
        "recurrent-state",
    }


def test_every_code_has_a_test():
    apart = {"constant-feature", "score-dropped", "eval-class", "recurrent-state", "wrong-file"}
    apart.add("false-transition")  # in tests/training/test_vector_envs.py
    assert {each.values[0] for each in FAULTS} | apart == set(CODES)


def test_a_fix_keeps_the_guard_against_nan():
    guarded = VecCheckNan(envs(), raise_exception=True)
    setup = dict(model=new(VecMonitor(VecNormalize(guarded))))
    exec(examine(setup).problems[0].fix, setup)
    assert setup["model"].env.raise_exception


def test_playing_ends_on_an_env_whose_episodes_do_not():
    endless = envs(lambda: gym.make("Pendulum-v1").unwrapped)
    assert "ever ends" in " ".join(examine(dict(model=new(endless), steps=20)).unchecked)


def test_a_small_feature_that_varies_is_not_called_constant():
    model = saved(PPO, reading(lambda obs: [*obs[:2], 1e-3 + 5e-7 * obs[2]]))
    assert "constant-feature" not in str(examine(dict(model=model, steps=20)))
