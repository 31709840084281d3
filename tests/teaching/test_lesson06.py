import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from helpers.teaching.lesson06 import check_mistakes, check_resume, unlabelled_inputs

KEYS = ("obs_rms", "ret_rms", "clip_obs", "epsilon")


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


def carry_on(model, steps):
    return model.learn(steps, reset_num_timesteps=False)


def resume(learn=carry_on, wrap=None, keys=KEYS, seed=None, **switches):
    def answer(folder, venv, steps):
        venv = wrap(venv) if wrap else VecNormalize.load(folder / "vecnormalize.pkl", venv)
        vars(venv).update({"training": True, "norm_reward": True} | switches)
        model = PPO.load(folder / "model.zip", venv, device="cpu", seed=seed)
        model.statistics = {key: getattr(venv, key) for key in keys}
        return learn(model, steps)

    return answer


def with_set_env(folder, venv, steps):
    model = PPO.load(f"{folder}/model", device="cpu")
    venv = VecNormalize.load(f"{folder}/vecnormalize.pkl", venv)
    venv.training = venv.norm_reward = 1
    venv.reset()
    model.set_env(venv)
    carry_on(model, steps)
    model.statistics = {key: getattr(venv, key) for key in (*KEYS, "gamma")}
    return model


def counter_by_hand(model, steps):
    before = model.num_timesteps
    model.learn(steps).num_timesteps += before
    return model


def scaled_afterwards(model, steps):
    carry_on(model, steps).get_env().norm_reward = True
    return model


def a_copy_inside(model, steps):
    model.statistics["obs_rms"] = model.statistics["obs_rms"].copy()
    return carry_on(model, steps)


def new_weights(model, steps):
    model.policy.load_from_vector(-model.policy.parameters_to_vector())
    return carry_on(model, steps)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (resume(), "Correct."),
        (resume(seed=7), "Correct."),
        (with_set_env, "Correct."),
        (resume(lambda model, steps: None), "Return the model"),
        (resume(lambda model, steps: model), "env steps taken is 0"),
        (resume(lambda model, steps: model.learn(model.num_timesteps + steps)), "taken is 80"),
        (resume(lambda model, steps: model.learn(steps)), "when training resumed is 0"),
        (resume(counter_by_hand), "when training resumed is 0"),
        (resume(scaled_afterwards, norm_reward=False), "learned from is 1."),
        (resume(training=False), "count of the observation statistics is 66"),
        (resume(wrap=VecNormalize), "count of the observation statistics is 18"),
        (resume(wrap=lambda venv: VecNormalize(VecNormalize(venv))), "one VecNormalize"),
        (resume(new_weights), "do not continue"),
        (resume(keys=()), "wrapper's own obs_rms"),
        (resume(a_copy_inside), "wrapper's own obs_rms"),
        (lambda folder, *_: PPO.load(folder / "model.zip", device="cpu"), "no VecNormalize"),
    ],
)
def test_resume(verdict, answer, message):
    assert message in verdict(check_resume, answer)
