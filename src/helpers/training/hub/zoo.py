"""The files that RL Zoo's `load_from_hub` fetches, and that its `enjoy` builds the env from."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import yaml
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from helpers.training.hub.card import Facts
from helpers.training.sb3.recipe import normalizes, recipe_of, step_of
from helpers.training.sb3.stack import layers


def write_zoo_files(facts: Facts, folder: Path) -> None:
    """Write them, unless the Zoo would build another env."""
    if not facts.is_rebuilt or (config := _vec_env_settings(facts.venv)) is None:
        return
    if facts.env.wrappers:
        config["env_wrapper"] = [{path: kw} if kw else path for path, kw in facts.env.wrappers]
    if facts.uses_her:
        config["replay_buffer_class"] = "HerReplayBuffer"
    algo = type(facts.model).__name__.lower().replace("recurrentppo", "ppo_lstm")
    if (zoo_name := f"{algo}-{facts.env.slug}.zip") != facts.model_file:
        shutil.copyfile(folder / facts.model_file, folder / zoo_name)
    kwargs = facts.env.kwargs
    args = {"algo": algo, "env": facts.env.id, "env_kwargs": kwargs or None, "seed": facts.seed}
    for name, content in (("config", config), ("args", args), ("env_kwargs", kwargs)):
        (folder / f"{name}.yml").write_text(yaml.safe_dump(content), encoding="utf-8")
    zipfile.ZipFile(folder / "train_eval_metrics.zip", "w").close()  # it must exist, even if empty


def _vec_env_settings(venv: VecEnv) -> dict[str, Any] | None:
    """The Zoo adds `vec_env_wrapper`, then normalizes, then adds `frame_stack`, then transposes."""
    config: dict[str, Any] = {"normalize": False}
    for step in recipe_of(venv):
        options = {key: value for key, value in step.items() if key != "name"}
        if normalizes(step):
            config["normalize"] = True
        elif not config["normalize"]:
            path = f"stable_baselines3.common.vec_env.{step['name']}"
            config.setdefault("vec_env_wrapper", []).append({path: options} if options else path)
        elif "n_stack" in step:
            stack = next(layer for layer in layers(venv) if isinstance(layer, VecFrameStack))
            if step != step_of(VecFrameStack(stack.venv, step["n_stack"])):
                return None  # it cannot be told the order of the channels
            config["frame_stack"] = step["n_stack"]
    return config
