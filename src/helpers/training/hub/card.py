"""The model card. Names that come from the user are written as text, never as markup or code."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import yaml
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from helpers.inspection.manifest import PACKAGE
from helpers.runtime.model_zip import ModelZip
from helpers.training.hub.recreating import PublicEnv
from helpers.training.sb3.recipe import normalizes, recipe_of

STATS, JSON_STATS = PACKAGE.stats_name, "normalizer.json"
_FILES = {
    STATS: "Its `VecNormalize`, frozen and with raw rewards. Also pickle",
    JSON_STATS: "The same statistics as JSON",
    "policy.npz": "Raw observation in, action out, with NumPy alone and no pickle. Load it with "
    "vecenv-book's `Policy.load`, and call `policy.reset()` at the start of each episode",
    "policy.onnx": "Raw observation in, action out, for ONNX Runtime. No pickle",
    "config.yml": "With `args.yml` and `env_kwargs.yml`, how RL Zoo's `enjoy` builds the env",
}


@dataclass(frozen=True)
class Facts:
    """What the card says."""

    model: BaseAlgorithm
    model_file: str
    written: ModelZip
    env: PublicEnv
    is_rebuilt: bool
    """Whether the env that `env` describes gave the same returns."""
    venv: VecEnv
    seed: int
    returns: list[float]

    @property
    def uses_her(self) -> bool:
        """Whether the model has HER's buffer, which cannot be loaded without an env."""
        return issubclass(vars(self.model).get("replay_buffer_class") or object, HerReplayBuffer)


def write_card(facts: Facts, folder: Path) -> None:
    """Write `results.json`, and `README.md` with the metadata that the Hub reads."""
    name, library = type(facts.model).__name__, type(facts.model).__module__.partition(".")[0]
    mean, std = float(np.mean(facts.returns)), float(np.std(facts.returns))
    results = {"mean_reward": mean, "std_reward": std, "is_deterministic": True}
    results["n_eval_episodes"] = len(facts.returns)
    (folder / "results.json").write_text(json.dumps(results) + "\n", encoding="utf-8")

    score, task = f"{mean:.2f} +/- {std:.2f}", "reinforcement-learning"
    metric = {"type": "mean_reward", "value": score, "name": "mean_reward", "verified": False}
    dataset = {"name": facts.env.id, "type": facts.env.slug}
    result = {"task": {"type": task, "name": task}, "dataset": dataset, "metrics": [metric]}
    metadata = {
        "library_name": "stable-baselines3",
        "tags": [facts.env.id, f"deep-{task}", task, "stable-baselines3"],
        "model-index": [{"name": name, "results": [result]}],
    }
    used = ["stable-baselines3", "gymnasium", "torch", "numpy"]
    used += {"sbx": ["sbx-rl", "jax"], "sb3_contrib": ["sb3-contrib"]}.get(library, [])
    files = {facts.model_file: "The model. It is pickle: load it only if you trust its author"}
    files |= {file: holds for file, holds in _FILES.items() if (folder / file).exists()}
    rows = "".join(f"\n| `{file}` | {holds} |" for file, holds in files.items())
    parts = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---",
        f"# {name} on {_text(facts.env.id)}",
        f"Mean return: **{score}** over {len(facts.returns)} episodes with deterministic actions, "
        f"measured by loading the files in this folder. Trained for {facts.model.num_timesteps:,} "
        "steps.",
        "The agent trained under `VecNormalize`, so load the statistics with the weights. The zip "
        "holds them too, as `model.statistics`."
        if STATS in files
        else "The agent takes the env's observations without normalization.",
        "## Load it",
        " ".join(_what_to_supply(facts)),
        f"```python\n{_snippet(facts, name, library)}\n```",
        f"## Files\n\n| File | Holds |\n|---|---|{rows}",
        f"Saved with {', '.join(f'{each} {version(each)}' for each in used)}.",
    ]
    (folder / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _what_to_supply(facts: Facts) -> Iterable[str]:
    env, left_out = facts.env, facts.written.record["left_out"]
    yield "Download this repository, and run this in its folder."
    if not facts.is_rebuilt:
        yield "The env that gave this score cannot be rebuilt from these files."
    else:
        yield "If the env is not one of Gymnasium's, import the code that registers it."
    if env.withheld:
        yield f"These of its arguments are not published: {_text(', '.join(env.withheld))}."
    if env.wrappers or not facts.is_rebuilt:
        arguments = f" with {_text(repr(env.kwargs))}" if env.kwargs else ""
        wrapped = "".join(
            f", wrapped in {_text(f'{path} {kw or str()}')}" for path, kw in env.wrappers
        )
        yield f"First define `make_env`, a function that makes one env{arguments}{wrapped}."
    if code := facts.written.code:
        yield f"The model needs code from outside SB3: {_text(', '.join(code.values()))}."
    if left_out:
        yield f"To train on, set {_text(', '.join(left_out))}: SB3's defaults stand in for the author's."


def _snippet(facts: Facts, name: str, library: str) -> str:
    make = repr(facts.env.id) + (f", env_kwargs={facts.env.kwargs!r}" if facts.env.kwargs else "")
    make = make if facts.is_rebuilt and not facts.env.wrappers else "make_env"
    scorer = "sb3_contrib.common.maskable" if name == "MaskablePPO" else "stable_baselines3.common"
    lines = [
        f"from {library} import {name}",
        "from stable_baselines3.common import vec_env",
        "from stable_baselines3.common.env_util import make_vec_env",
        f"from {scorer}.evaluation import evaluate_policy",
        "",
        f"env = make_vec_env({make}, n_envs={facts.venv.num_envs}, seed={facts.seed})",
    ]
    for step in recipe_of(facts.venv):
        if normalizes(step) and "inside" not in step:
            lines.append(f'env = vec_env.VecNormalize.load("{STATS}", env)')
        elif "n_stack" in step:
            options = f"n_stack={step['n_stack']}, channels_order={step['channels_order']!r}"
            lines.append(f"env = vec_env.VecFrameStack(env, {options})")
        elif step == {"name": "VecTransposeImage"}:
            lines.append("env = vec_env.VecTransposeImage(env)")
        else:
            lines.append(f"# Add the author's wrapper here: {step.get('inside', step['name'])!r}")
    onto = ", env, seed=None" if facts.uses_her else ""  # with its seed, it would reseed the env
    lines += [
        f'model = {name}.load("{facts.model_file}"{onto}, device="cpu")',
        f"mean, std = evaluate_policy(model, env, n_eval_episodes={len(facts.returns)})",
        'print(f"{mean:.2f} +/- {std:.2f}")',
    ]
    return "\n".join(lines)


def _text(value: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"[^\w\s.,'-]|_", lambda m: f"&#{ord(m[0])};", " ".join(value.split()))
