"""Faults that show only when the agent plays."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.rules.evidence import Batch, Statistics, as_batch, feature, misfit
from helpers.inspection.rules.soundness import constant_features
from helpers.runtime.findings import VARY_IT, Finding, Result, fix
from helpers.training.diagnosis import episode_ends
from helpers.training.diagnosis.case import Case, Role
from helpers.training.diagnosis.statistics import load
from helpers.training.sb3.copies import copy_stack, preserved_random_state
from helpers.training.sb3.pairing import judge_model, statistics_of
from helpers.training.sb3.playing import Player, evaluating, takes_masks
from helpers.training.sb3.private import force_reset
from helpers.training.sb3.rebuild import with_inner
from helpers.training.sb3.stack import layers, normalizers, share_envs


def check(case: Case, steps: int) -> Iterator[Result]:
    """Play `steps` env steps, and compare what happens with training."""
    role = next((each for each in case.evals if not each.callback), case.train)
    if not steps or role is None:
        yield (
            "Whether today's observations and returns match training: pass steps=2000. That "
            "resets and steps the env, so never do it on a real machine."
        )
        return
    venv = copy_stack(role.venv)
    *wrappers, base = layers(venv)
    try:
        watched = episode_ends.Watcher(base)
        with preserved_random_state(), evaluating(case.model):
            raw, returns = _play(case, with_inner(wrappers, watched), steps)
    except Exception as error:  # the other findings may say why, so they must not be lost
        yield f"How the agent plays on {role.name}: it raised {type(error).__name__}: {error}"
        return
    finally:
        if case.train and share_envs(venv, case.train.venv):
            force_reset(case.model)  # its envs have moved on from its last observation
    yield from episode_ends.check(case, role, watched)
    yield from _observations(case, role, raw)
    past = [episode["r"] for episode in case.model.ep_info_buffer or []]
    if len(past) < 5 or len(returns) < 3:
        yield "Whether the agent scores as in training: too few episodes ended."
    elif np.median(returns) < np.quantile(past, 0.05) and max(returns) < np.median(past):
        yield Finding(
            "score-dropped",
            "warning",
            f"On {role.name} the median return is {np.median(returns):,.1f}, over {len(returns)} "
            f"episodes. In the last {len(past)} of training it was {np.median(past):,.1f}.",
            fix(
                "Training samples its actions, so score it that way too. If that is no better, and "
                "no other finding explains it, compare the two envs.",
                *_import_scorer(case),
                f"print(evaluate_policy(model, {role.code}, deterministic=False))",
            ),
        )


def _import_scorer(case: Case) -> list[str]:
    """SB3's own `evaluate_policy` knows no masks."""
    masked = "from sb3_contrib.common.maskable.evaluation import evaluate_policy"
    return [masked] if takes_masks(case.model) else []


def _play(case: Case, venv: VecEnv, steps: int) -> tuple[Batch, list[float]]:
    found, player = normalizers(venv), Player(case.model, venv)
    for wrapper in found:
        wrapper.training = wrapper.norm_reward = False
    obs, state, dones = venv.reset(), None, np.ones(venv.num_envs, bool)
    seen, returns, sums = [], [], np.zeros(venv.num_envs)
    for _ in range(max(1, steps // venv.num_envs)):
        if found and found[-1].norm_obs:
            raw = as_batch(found[-1].get_original_obs())
            seen.append({key: part for key, part in raw.items() if part.ndim < 4})  # no images
        actions, state = player.predict(obs, state, dones)
        obs, rewards, dones, infos = venv.step(actions)
        sums += rewards
        returns += [infos[i].get("episode", {"r": sums[i]})["r"] for i in np.flatnonzero(dones)]
        sums[dones] = 0
    return {key: np.concatenate([s[key] for s in seen]) for key in (seen or [{}])[0]}, returns


def _observations(case: Case, role: Role, raw: Batch) -> Iterator[Finding]:
    if role.norm is None:
        return
    stats = statistics_of(role.norm)
    if stats.untouched and not case.model.num_timesteps:  # training has yet to gather them
        return
    for finding in constant_features(stats, raw, role.name):
        if finding.severity != "note":
            yield replace(finding, fix=VARY_IT)
    for key, scores in stats.scores(raw).items():
        share = np.mean(np.abs(scores) > max(stats.clip_obs, 5), axis=0)
        if (often := share > 0.2).any():
            yield Finding(
                "inputs-clipped",
                "warning",
                f"On {role.name}, {feature(often, key, stats.moments[key])} is clipped in {share[often][0]:.0%} of the "
                "observations. The statistics do not describe this env.",
                _mend_clipping(case, role, stats),
            )


def _mend_clipping(case: Case, role: Role, stats: Statistics) -> str:
    if misfit(case.trace.raw, stats) or judge_model(case.model, stats, role.name, role.venv).code:
        return fix("Load the statistics that were saved with these weights.", *load(case, role))
    return fix("Compare the order and the units of this env's features with those in training.")
