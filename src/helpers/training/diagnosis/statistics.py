"""Does each env give the model the statistics that it trained with, once, and undamaged?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from helpers.inspection.rules.evidence import Statistics
from helpers.inspection.rules.soundness import constant_features, damage
from helpers.inspection.rules.verdict import Verdict, judge
from helpers.runtime.findings import RECOVER, VARY_IT, Finding, Result, fix
from helpers.training.diagnosis.case import Case, Role
from helpers.training.sb3 import pairing
from helpers.training.sb3.inside import FROZEN, inner_wrapper
from helpers.training.sb3.rebuild import Step, normalizes, steps_of
from helpers.training.sb3.stack import describe, normalizers


def check(case: Case) -> Iterator[Result | None]:
    """Examine the statistics of each env, starting with the model's own."""
    for role in case.roles:
        yield from _doubled(role)
        if role.norm:
            stats = pairing.statistics_of(role.norm)
            if damaged := damage(stats, case.trace.raw, role.name):
                advice = (
                    "Go back to a checkpoint from before the bad value, and find it in the env."
                )
                lines = ['model.set_parameters("model.zip")', *load(case, role)]
                yield replace(damaged, fix=fix(advice, *lines))
                if damaged.severity != "note":
                    continue
            for finding in constant_features(stats, stats.latest, role.name):
                if (
                    role is case.train
                    or finding.severity != "note"
                    or not (case.train and case.train.norm)
                ):
                    yield replace(finding, fix=VARY_IT)
            yield _untrained(case, role, stats)
            if role is case.train:
                yield _frozen(case, role, stats)
        yield _belonging(case, role)


def load(case: Case, role: Role, path: str = "vecnormalize.pkl") -> list[str]:
    """The lines that give `role` the statistics in a file, in place of any that it has."""
    flags = "env.training = env.norm_reward = False"
    if role is case.train:
        flags = "env.training = True  # False if you only evaluate"
    steps = steps_of(role.venv)
    if not role.norm:  # under the wrappers that lie outside it in training
        own = steps_of(case.train.venv) if case.train and case.train.norm else []
        inner = [step["name"] for step in takewhile(lambda step: not normalizes(step), own)]
        place = sum(1 for _ in takewhile(lambda s: s["name"] in (*inner, "VecMonitor"), steps))
        steps.insert(place, {"name": "VecNormalize"})
    return role.rebuilt(_one_normalizer(steps), [f'env = VecNormalize.load("{path}", env)', flags])


def _one_normalizer(steps: list[Step]) -> list[Step]:
    first = next(filter(normalizes, steps))
    return [step for step in steps if step is first or not normalizes(step)]


def _doubled(role: Role) -> Iterator[Finding]:
    found = normalizers(role.venv)
    for flag, what in (("norm_obs", "observations"), ("norm_reward", "rewards")):
        if sum(getattr(each, flag) for each in found) > 1:
            yield Finding(
                "stats-doubled",
                "error",
                f"{describe(role.venv)}, which is {role.name}, normalizes {what} twice. "
                "VecNormalize.load adds a wrapper; it does not fill one that is there.",
                fix(
                    "Load the statistics onto a VecEnv that has no VecNormalize.",
                    *role.rebuilt(_one_normalizer(steps_of(role.venv))),
                ),
            )
            return
    if (inner := inner_wrapper(role.venv)) and role.norm and role.norm.norm_obs:
        yield Finding(
            "stats-doubled",
            "error",
            f"In {role.name}, {inner} normalizes each env, and VecNormalize does it again.",
            fix(f"Take {inner} out of make_env, your function for one env.", *role.remake()),
        )


def _belonging(case: Case, role: Role) -> Result | None:
    """The verdict on the statistics that this env has, or on its having none."""
    train, inner = case.train, inner_wrapper(role.venv)
    is_eval, trains_normalized = role is not train, bool(train and train.norm)
    if role.is_managed or (role.callback and role.norm and trains_normalized):
        return None  # the callback copies the statistics before each evaluation
    try:
        stats = pairing.statistics_on(role.venv)
    except ValueError as error:  # Gymnasium's wrapper holds NaN
        return f"Whether the right statistics are in {role.name}: {error}."
    if inner and stats is None:
        return f"Whether the right statistics are in {role.name}: its envs have different ones."
    if is_eval and train and not case.trace.steps:  # the model will train on what its env gives
        own = pairing.statistics_on(train.venv)
        if own and own.untouched and stats:
            return f"Whether {role.name} will get the training statistics: pass the callback too."
        verdict = judge(case.trace, stats, role.name, own or False)
    else:
        verdict = pairing.judge_model(case.model, stats, role.name, role.venv)
    if verdict.code == "eval-settings" and is_eval and trains_normalized and role.norm:
        return None  # reported with the other differences from the training env
    return verdict.result(_way_out(case, role, verdict, inner) if verdict.code else "")


def _way_out(case: Case, role: Role, verdict: Verdict, inner: str | None) -> str:
    if inner == FROZEN and not role.norm:
        return fix(
            "Use the statistics that were saved with these weights. make_env makes one bare env.",
            'norm = Normalizer.load("vecnormalize.pkl")',
            *role.rebuilt(
                base=f"make_vec_env(lambda: FrozenNormalize(make_env(), norm), {role.venv.num_envs})"
            ),
        )
    if verdict.code == "stats-unexpected":
        steps = [step for step in steps_of(role.venv) if not normalizes(step)]
        lines = role.remake() if inner else role.rebuilt(steps)
        return fix("Give the model observations as it had them in training.", *lines)
    train = case.train
    if train and train.norm and role is not train and pairing.known_statistics(case.model):
        save = f'{train.find()}.save("training_stats.pkl")'
        advice = "Give it a frozen copy of the training statistics."
        return fix(advice, save, *load(case, role, "training_stats.pkl"))
    if train and role is not train and (name := inner_wrapper(train.venv)):
        return fix(
            f"Training has {name} in each env. SyncedEvalCallback and load_agent carry its statistics over."
        )
    advice = f"Load the statistics that were saved together with these weights. {RECOVER}"
    return fix(advice, *load(case, role))


def _untrained(case: Case, role: Role, stats: Statistics) -> Finding | None:
    """A new model under statistics from training is the sign of `model.load` on an instance."""
    is_played = role is not case.train or not stats.training
    about_to_train = case.total_timesteps or case.callbacks
    if not (is_played and stats.stepped and pairing.is_new(case.model)) or about_to_train:
        return None
    return Finding(
        "model-untrained",
        "warning",
        f"The model has trained for 0 steps, and the statistics in {role.name} for "
        f"{stats.returns.count:,.0f}. model.load(path) leaves a model as it is: it returns a new one.",
        fix(
            "Call load on the class, and keep its result.",
            f'model = {type(case.model).__name__}.load("model.zip")',
        ),
    )


def _frozen(case: Case, role: Role, stats: Statistics) -> Finding | None:
    trace = case.trace
    if stats.training or not (stats.norm_obs or stats.norm_reward):
        return None
    if case.trained_here:
        resumed = trace.steps_at_start > 0 or (trace.on_policy and not trace.single_run)
        was_live = stats.ran_for(trace.steps, trace.n_envs)
        by_mistake = case.will_train if was_live else resumed
    else:
        by_mistake = case.will_train and trace.steps > 0
    return Finding(
        "stats-frozen",
        "warning" if (by_mistake and stats.gathered) or stats.untouched else "note",
        f"In {role.name}, VecNormalize has training=False, so learning does not update it. That "
        "is right for evaluation and for precomputed statistics. A file saved frozen loads frozen.",
        fix(
            "To train on, unfreeze it. Restore norm_reward too, if it was on in training.",
            f"{role.find()}.training = True",
        ),
    )
