"""Settings that count vector steps, and so change their meaning with `n_envs`."""

import math
from collections.abc import Iterator

from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq

from helpers.runtime.findings import Finding, Result, fix
from helpers.training.agent.eval_callback import SyncedEvalCallback
from helpers.training.diagnosis.case import Case
from helpers.training.sb3.private import trained_on_its_env

FEW_ROLLOUTS = 10
ROLLOUT = 2048  # PPO's default, for one env
MIN_N_STEPS = 16  # in benchmarks/rollout_length.py, PPO learned with 16, and not with 4


def check(case: Case) -> Iterator[Result]:
    """Count the evaluations, checkpoints, rollouts and updates that a run will have."""
    model, total = case.model, case.total_timesteps
    if isinstance(model, OffPolicyAlgorithm) and (case.will_train or trained_on_its_env(model)):
        yield from _updates(model)
    if total is None:
        yield "How many rollouts, evaluations and checkpoints a run has: pass total_timesteps."
        return
    if isinstance(model, OnPolicyAlgorithm):
        yield from _rollouts(model, total)
        rollout = model.n_steps * model.n_envs
        total = math.ceil(total / rollout) * rollout  # it always finishes a rollout
    yield from _intervals(case, total)


def _intervals(case: Case, total: int) -> Iterator[Finding]:
    n_envs = case.model.n_envs
    for code, callback, every_step in case.callbacks:
        if isinstance(callback, SyncedEvalCallback):
            name, unit = "every_steps", 1
        elif isinstance(callback, EvalCallback | CheckpointCallback):
            name, unit = "eval_freq" if isinstance(callback, EvalCallback) else "save_freq", n_envs
        else:
            continue
        if not every_step or (setting := getattr(callback, name)) <= 0:
            continue
        runs, seems = math.ceil(total / unit) // setting, total // setting
        if runs >= 2 or (runs == 1 and seems < 4):
            continue
        better = max(1, setting // unit if seems else total // unit // 10)
        counts = f"counts steps of all {n_envs} envs at once, so it " if unit > 1 else ""
        yield Finding(
            "callback-interval",
            "warning" if runs else "error",
            f"{type(callback).__name__}'s {name}={setting:,} {counts}comes every "
            f"{setting * unit:,} env steps. In {total:,} steps that is {'once' if runs else 'never'}.",
            fix(
                "Divide the interval that you mean by n_envs." if unit > 1 else "Lower it.",
                f"{code}.{name} = {better}",
            ),
        )


def _rollouts(model: OnPolicyAlgorithm, total: int) -> Iterator[Finding]:
    rounds, alone = (math.ceil(total / (model.n_steps * n)) for n in (model.n_envs, 1))
    if rounds < FEW_ROLLOUTS and alone >= 2 * rounds and model.n_envs > 1:
        is_likely = model.n_steps >= 1024 or (rounds < 5 and alone >= 10)
        yield Finding(
            "few-rollouts",
            "warning" if is_likely else "note",
            f"A rollout is n_steps × n_envs = {model.n_steps * model.n_envs:,} steps. In "
            f"{total:,} steps the model is updated {rounds} time{'s' * (rounds > 1)}, where with one "
            f"env it would be {alone} times.",
            _more_rollouts(model),
        )


def _more_rollouts(model: OnPolicyAlgorithm) -> str:
    shorter = max(ROLLOUT // model.n_envs, MIN_N_STEPS)
    if shorter >= model.n_steps:
        longer = f"total_timesteps = {FEW_ROLLOUTS * model.n_steps * model.n_envs:_}"
        return fix("Its rollouts are short already, so train for longer, or on fewer envs.", longer)
    line = f"model = type(model)(model.policy_class, model.get_env(), n_steps={shorter})"
    advice = "Train for longer, or make the model again, with your settings and a smaller n_steps."
    return fix(advice, line)


def _updates(model: OffPolicyAlgorithm) -> Iterator[Finding]:
    freq, n_envs, updates = model.train_freq, model.n_envs, model.gradient_steps
    if not isinstance(freq, TrainFreq) or freq.unit.value != "step" or n_envs == 1:
        return
    transitions = freq.frequency * n_envs
    if updates == 1:  # the default, so nobody has allowed for the envs
        yield Finding(
            "few-updates",
            "warning" if n_envs >= 4 else "note",
            f"With {n_envs} envs, train_freq={freq.frequency} and gradient_steps=1, the model "
            f"updates once in {transitions} transitions. With one env it would be once in "
            f"{freq.frequency}.",
            fix("Multiply gradient_steps by n_envs.", f"model.gradient_steps = {n_envs}"),
        )
