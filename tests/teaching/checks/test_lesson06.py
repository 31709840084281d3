import pickle
import re

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from helpers import load_agent
from helpers.teaching.checks.lesson06 import (
    check_load_for_evaluation,
    check_mistakes,
    check_resume,
    check_statistics_for,
    unlabelled_inputs,
)


def read_off(inputs):
    position, angle = inputs[:, 0].mean(), inputs[:, 2].std()
    if np.isclose(position, 10):
        return "foreign" if angle > 0.5 else "new, frozen"
    return "missing" if position > 10 else "doubled" if angle > 3 else "right"


def test_the_mistakes_can_be_read_off_the_inputs(verdict):
    names = {letter: read_off(inputs) for letter, inputs in unlabelled_inputs().items()}
    assert verdict(check_mistakes, names).startswith("Correct.")
    typed = {letter: name.replace(",", "").title() for letter, name in names.items()}
    assert verdict(check_mistakes, typed).startswith("Correct.")
    in_the_order_asked = ["right", "missing", "new, frozen", "foreign", "doubled"]
    for wrong in (
        names | {"A": names["D"], "D": names["A"]},
        dict.fromkeys(names, "right"),
        dict(zip(names, in_the_order_asked, strict=True)),
    ):
        assert "does not fit" in verdict(check_mistakes, wrong)
    assert "one of" in verdict(check_mistakes, names | {"D": "new, updating"})
    assert "keys" in verdict(check_mistakes, {"A": names["A"]})


def load(path, venv, **switches):
    venv = VecNormalize.load(path, venv)
    vars(venv).update(switches)
    return venv


def unpickled(path, venv):
    wrapper = pickle.loads(path.read_bytes())
    wrapper.set_venv(venv)
    wrapper.training = wrapper.norm_reward = 0
    return wrapper


def rebuild(*settings):
    def answer(path, venv):
        saved = vars(pickle.loads(path.read_bytes()))
        venv = VecNormalize(venv, training=False, norm_reward=False)
        vars(venv).update({name: saved[name] for name in ("obs_rms", *settings)})
        return venv

    return answer


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda p, v: load(p, v, training=False, norm_reward=False), "Correct."),
        (rebuild("clip_obs", "epsilon"), "Correct."),
        (unpickled, "Correct."),
        (rebuild(), "would not get the inputs"),
        (lambda p, v: None, "Return the wrapped env"),
        (lambda p, v: v, "has no VecNormalize"),
        (lambda p, v: load(p, VecNormalize(v)), "normalizes twice"),
        (lambda p, v: VecNormalize(v, training=False), "would not get the inputs"),
        (lambda p, v: load(p, v, training=False, norm_obs=False), "would not get the inputs"),
        (load, "still update"),
        (lambda p, v: load(p, v, training=False), "still scaled"),
    ],
)
def test_load_for_evaluation(verdict, answer, message):
    assert message in verdict(check_load_for_evaluation, answer)


def name(path, middle="vecnormalize"):
    prefix, steps, _ = path.stem.rsplit("_", 2)
    return f"{prefix}_{middle}_{steps}_steps.pkl"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda p: re.sub(r"_(\d+_steps)\.zip$", r"_vecnormalize_\1.pkl", str(p)), "Correct."),
        (lambda p: (p.parent / ".." / p.parent.name / name(p)).resolve(), "Correct."),
        (lambda p: next(p.parent.glob(name(p, "vec*"))), "Correct."),
        (lambda p: None, "Return a path"),
        (lambda p: p.with_name("ppo_vecnormalize_2048_steps.pkl"), "For ppo_48_steps.zip"),
        (lambda p: min(p.parent.glob(name(p, "*"))), "not that checkpoint's statistics"),
        (lambda p: p.with_name(p.stem.replace("_", "_vecnormalize_", 1) + ".pkl"), "not exist"),
        (name, "outside the checkpoint's folder"),
    ],
)
def test_statistics_for(verdict, answer, message):
    assert message in verdict(check_statistics_for, answer)


def resume(wrap=None, restart=False, **switches):
    def answer(folder, venv, steps):
        venv = wrap(venv) if wrap else load(folder / "vecnormalize.pkl", venv, **switches)
        model = PPO.load(folder / "model.zip", env=venv, device="cpu")
        return model.learn(steps, reset_num_timesteps=restart)

    return answer


def by_helper(folder, venv, steps):
    model, venv = load_agent(folder, venv, training=True, device="cpu")
    venv.norm_reward = True
    return model.learn(steps, reset_num_timesteps=False)


def with_set_env(folder, venv, steps):
    model = PPO.load(f"{folder}/model", device="cpu")
    model.set_env(load(f"{folder}/vecnormalize.pkl", venv, training=True, norm_reward=True))
    return model.learn(total_timesteps=steps, reset_num_timesteps=False)


def keeps_only_obs_rms(folder, venv, steps):
    wrapper = VecNormalize(venv)
    wrapper.obs_rms = load(folder / "vecnormalize.pkl", venv).obs_rms
    return resume(lambda _: wrapper)(folder, venv, steps)


def from_scratch(folder, venv, steps):
    settings = dict(n_steps=8, batch_size=16, n_epochs=1, policy_kwargs={"net_arch": [8]})
    return PPO("MlpPolicy", VecNormalize(venv), seed=1, device="cpu", **settings).learn(64 + steps)


def untrained(folder, venv, steps):
    return PPO.load(folder / "model.zip", load(folder / "vecnormalize.pkl", venv), device="cpu")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (resume(training=True, norm_reward=True), "Correct."),
        (by_helper, "Correct."),
        (with_set_env, "Correct."),
        (keeps_only_obs_rms, "the rewards' started again"),
        (from_scratch, "do not continue from the saved ones"),
        (untrained, "Train them on"),
        (lambda folder, *_: PPO.load(folder / "model.zip", device="cpu"), "has no env"),
        (resume(VecNormalize), "started again"),
        (resume(), "stood still"),
        (resume(training=True), "gets raw ones"),
        (resume(restart=True, training=True, norm_reward=True), "the step counter says 16"),
    ],
)
def test_resume(verdict, answer, message):
    assert message in verdict(check_resume, answer)
