"""Faults that show in what the agent observes and scores."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from helpers.inspection.evidence import Answer, misfit, need, weigh
from helpers.inspection.soundness import constant_features
from helpers.runtime.findings import VARY_IT, Finding, Result, fix
from helpers.runtime.moments import feature
from helpers.runtime.statistics import Batch, Statistics, as_batch
from helpers.runtime.trace import parts_of
from helpers.training.diagnosis.case import Case, Role
from helpers.training.diagnosis.fixes import normalized_last
from helpers.training.diagnosis.statistics import load
from helpers.training.diagnosis.watching import SOUND, Watcher
from helpers.training.sb3.copies import copy_stack, preserved_random_state, with_inner
from helpers.training.sb3.playing import Player, evaluating, takes_masks
from helpers.training.sb3.private import borrowing
from helpers.training.sb3.stack import layers, normalizers

LARGE = 1000  # stock tasks' features usually stay below 100; CartPole in millimetres does not learn


def check(case: Case, steps: int) -> Iterator[Result]:
    """Play `steps` env steps, never more, and compare what happens with training."""
    train, trace = case.train, case.trace
    role = next((each for each in case.evals if not each.callback), train)
    yield from _unscaled(case, trace.seen)
    if not steps or role is None:
        yield (
            "The scale and the dtype of today's observations, their fit to the statistics, the "
            "returns, and global randomness: pass steps=2000. That resets and steps the env, so "
            "never do it on a real machine."
        )
        return
    venv = copy_stack(role.venv)
    *wrappers, base = layers(venv)
    try:
        watcher = Watcher(base)
        with preserved_random_state(), evaluating(case.model), ExitStack() as undo:
            undo.enter_context(borrowing(case.model, venv))
            if isinstance(base, DummyVecEnv):  # see an env's observations before they are cast
                undo.callback(base.envs.__setitem__, 0, first := base.envs[0])
                base.envs[0] = TransformObservation(first, lambda obs: watcher.note(obs), None)
            raw, inputs, returns = _play(case, with_inner(wrappers, watcher), steps)
    except Exception as error:  # the other findings may say why, so they must not be lost
        yield f"How the agent plays on {role.name}: it raised {type(error).__name__}: {error}"
        return
    yield from watcher.results(role)
    if train and role is not train and type(train.base) not in SOUND:
        yield "How the model's own VecEnv class ends episodes: pass steps, and no eval_env."
    is_as_in_training = role is train or not (train and train.norm)
    if not trace.seen and is_as_in_training:
        if not trace.steps or need(trace).answer is Answer.PROVED:
            yield from _unscaled(case, inputs)
    if role.norm and (trace.steps or not Statistics.of(role.norm).untouched):
        yield from _fit(case, role, Statistics.of(role.norm), raw)
    yield from _score(case, role, returns)


def _play(case: Case, venv: VecEnv, steps: int) -> tuple[Batch, Batch, list[float]]:
    """The observations before `VecNormalize`, those that the policy got, and the returns."""
    found, player = normalizers(venv), Player(case.model, venv)
    for wrapper in found:
        wrapper.training = wrapper.norm_reward = False
    obs, state, dones = venv.reset(), None, np.ones(venv.num_envs, bool)
    raw, inputs, returns, sums = [], [], [], np.zeros(venv.num_envs)
    for _ in range(max(1, steps // venv.num_envs)):
        raw.append(_without_images(found[-1].get_original_obs() if found else None))
        inputs.append(_without_images(obs))
        actions, state = player.predict(obs, state, dones)
        obs, rewards, dones, infos = venv.step(actions)
        sums += rewards
        returns += [infos[i].get("episode", {"r": sums[i]})["r"] for i in np.flatnonzero(dones)]
        sums[dones] = 0
    return _joined(raw), _joined(inputs), returns


def _without_images(obs: object) -> Batch:
    return {key: part for key, part in as_batch(obs).items() if part.ndim < 4}


def _joined(batches: list[Batch]) -> Batch:
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def _unscaled(case: Case, inputs: Batch) -> Iterator[Finding]:
    model, boxes = case.model, parts_of(case.trace.observation_space)
    has_norm_layer = any("norm" in type(each).__name__.lower() for each in model.policy.modules())
    if has_norm_layer or "features_extractor_class" in model.policy_kwargs:
        return  # the network may scale its own inputs
    for key in boxes.keys() & inputs.keys():
        size = np.median(np.abs(inputs[key]), axis=0)
        if (large := size > LARGE).any():
            message = (
                f"In the policy's input, {feature(large, key)} is typically {size[large][0]:.2g} in "
                "size. SB3 does not scale it, so it swamps the first layer and the other features."
            )
            keys = [name for name, box in boxes.items() if not box.is_image]
            lines = normalized_last(case.train, keys) if case.train else []
            advice = "Scale it in your env, or normalize the observations, and train again."
            yield Finding("inputs-unscaled", "warning", message, fix(advice, *lines))


def _fit(case: Case, role: Role, stats: Statistics, raw: Batch) -> Iterator[Finding]:
    for finding in constant_features(stats, raw, role.name):
        if finding.severity != "note":
            yield replace(finding, fix=VARY_IT)
    for key, scores in stats.scores(raw).items() if stats.norm_obs else ():
        share = np.mean(np.abs(scores) > max(stats.clip_obs, 5), axis=0)
        if (often := share > 0.2).any():
            message = (
                f"On {role.name}, {feature(often, key, stats.moments[key].names)} is clipped in "
                f"{share[often][0]:.0%} of the observations. The statistics do not describe this env."
            )
            mend = fix("Compare the order and the units of this env's features with training's.")
            if misfit(case.trace.raw, stats) or weigh(case.trace, stats).answer is Answer.AGAINST:
                mend = fix("Load the statistics that go with these weights.", *load(case, role))
            yield Finding("inputs-clipped", "warning", message, mend)


def _score(case: Case, role: Role, returns: list[float]) -> Iterator[Result]:
    past = [episode["r"] for episode in case.model.ep_info_buffer or []]
    if not returns:
        yield f"Whether an episode ever ends on {role.name}: none did. evaluate_policy waits for one."
    elif len(past) < 5 or len(returns) < 3:
        yield "Whether the agent scores as in training: too few episodes ended."
    elif np.median(returns) < np.quantile(past, 0.05) and max(returns) < np.median(past):
        message = (
            f"On {role.name} the median return is {np.median(returns):,.1f}, over {len(returns)} "
            f"episodes. In the last {len(past)} of training it was {np.median(past):,.1f}."
        )
        lines = [f"print(evaluate_policy(model, {role.code}, deterministic=False))"]
        if takes_masks(case.model):
            lines.insert(0, "from sb3_contrib.common.maskable.evaluation import evaluate_policy")
        advice = (
            "Training samples its actions, so score it that way too. Then compare the two envs."
        )
        yield Finding("score-dropped", "warning", message, fix(advice, *lines))
