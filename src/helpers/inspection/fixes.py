"""What `check` tells people to do next, as code that can run on the files at hand."""

from helpers.inspection.agent_files import AgentFiles
from helpers.inspection.decision import Decision, Row
from helpers.runtime.findings import fix
from helpers.runtime.statistics import Statistics
from helpers.runtime.trace import Trace

_MAKE_ENV = "make_env is your function for one env."


def for_decision(decision: Decision, files: AgentFiles | None) -> str:
    """The next step for each case. An unreadable file has its own in the reason."""
    stats = decision.statistics
    if decision.code == "wrong-file":
        return ""
    if decision.code == "stats-not-finite":
        return fix(
            "If your own script set these values, correct it and save them again. Otherwise go "
            "back to a checkpoint from before the bad value, with the statistics of its step."
        )
    if files is None:
        return fix("Check them together with the model's zip.")
    if decision.row is Row.LIKELY:
        return _to_score(files, stats, "Load the statistics with the model, and score the pair.")
    if not decision.refused:
        must = "The model expects normalized observations, so always load its statistics."
        return to_load(files, stats, must if stats and stats.norm_obs else "Load it as usual.")
    if decision.code == "stats-unexpected":
        return to_load(files, None, "Load this model without statistics.")
    look = "Look for the file that VecNormalize.save wrote when this model was saved."
    if stats is None:
        return fix(f"{look} load_agent refuses the model as it is. {decision.way_out}")
    look += " Given the zip alone, vecnorm check searches the folders nearby."
    if stats.untouched or not _has_its_spaces(files.trace, stats):
        return fix(f"{look} If there is none, try vecnorm recover.")
    return _to_score(
        files,
        stats,
        f"{look} load_agent refuses these unless you pass stats={str(stats.path)!r}. To see "
        "whether it matters, score the pair.",
    )


def to_load(files: AgentFiles, stats: Statistics | None, advice: str, *more: str) -> str:
    """The lines that load the model with `stats`: plain SB3, where that can open the files."""
    model, path = repr(str(files.path)), repr(str(stats.path)) if stats else "False"
    algorithm = files.about.algorithm or "YourAlgorithm"
    env = "env = make_vec_env(make_env)"
    is_plain = files.path.is_file() and not (files.about.from_gym or files.about.from_sbx)
    is_stacked = any(step["name"] == "VecFrameStack" for step in _recorded_wrappers(files))
    is_reshaped = stats and not stats.fits(files.trace.observation_space)
    if not is_plain or is_stacked or is_reshaped or (stats and stats.subclass):
        call = f"model, env = load_agent({model}, env, stats={path})"
        if is_reshaped and not is_stacked:
            advice += " If it trained under a VecFrameStack, add that to env first."
        if stats and stats.subclass:
            advice += f" Import {stats.subclass!r} first."
        return fix(f"{advice} {_MAKE_ENV}", env, call, *more)
    wrap, load = [env], [f"model = {algorithm}.load({model}, env)"]
    if stats and stats.path == files.path:
        keys = [key for key in stats.moments if key is not None]
        settings = f", norm_obs_keys={keys!r}" if keys else ""
        wrap.append(f"env = VecNormalize(env{settings if stats.norm_obs else ', norm_obs=False'})")
        load.append("vars(env).update(model.statistics)")
    elif stats and str(stats.path).lower().endswith((".json", ".zip")):
        wrap.append(f"env = Normalizer.load({path}).wrap(env)")
    elif stats:
        wrap.append(f"env = VecNormalize.load({path}, env)")
    if stats:
        load.append("env.training = env.norm_reward = False")
    return fix(f"{advice} {_MAKE_ENV}", *wrap, *load, *more)


def _to_score(files: AgentFiles, stats: Statistics | None, advice: str) -> str:
    lines = ["print(evaluate_policy(model, env))  # compare with the training log"]
    if files.about.algorithm == "MaskablePPO":
        lines.insert(0, "from sb3_contrib.common.maskable.evaluation import evaluate_policy")
    return to_load(files, stats, advice, *lines)


def _has_its_spaces(trace: Trace, stats: Statistics) -> bool:
    ours, theirs = trace.action_space, stats.action_space
    return stats.fits(trace.observation_space) and (not ours or not theirs or ours.matches(theirs))


def _recorded_wrappers(files: AgentFiles) -> list[dict[str, str]]:
    try:
        return files.wrappers
    except ModuleNotFoundError:  # RL Zoo's are read with PyYAML
        return []
