"""How far `export_policy(..., float32=True)` moves the actions of trained agents.

    pip install ".[onnx]"
    python benchmarks/onnx_float32.py FOLDER

FOLDER holds agents in the layout of DLR-RM/rl-trained-agents. Those
with statistics and continuous actions are used. Each gets 10,000 observations from a normal
distribution with its statistics' mean and variance. The error is the largest difference from
`model.predict`, as a share of the action's range.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from gymnasium.spaces import Box
from record import record

from helpers import Normalizer
from helpers.inspection.agent_files import open_agent
from helpers.training.export import CannotExport, export_policy
from helpers.training.sb3.loading import restore_model

OBSERVATIONS = 10_000


def errors(agent: Path, scratch: Path) -> dict[str, float] | None:
    if not (statistics := agent.with_suffix("") / "vecnormalize.pkl").is_file():
        return None
    model, norm = restore_model(open_agent(agent)), Normalizer.load(statistics)
    actions = model.action_space
    if not isinstance(actions, Box) or None not in norm.moments:
        return None
    rng, space = np.random.default_rng(0), model.observation_space
    obs = rng.normal(norm.mean, np.sqrt(norm.var), (OBSERVATIONS, *norm.mean.shape)).astype(
        space.dtype
    )
    wanted = model.predict(norm(obs), deterministic=True)[0]
    result = {}
    for name, float32 in (("default", False), ("float32", True)):
        try:
            path = export_policy(model, scratch / "policy.onnx", norm, float32=float32)
        except CannotExport:  # it failed its own comparison with predict
            continue
        feed = {"obs": obs.astype(np.float32) if float32 else obs}
        given = onnxruntime.InferenceSession(str(path)).run(None, feed)[0]
        result[name] = float((np.abs(given - wanted) / (actions.high - actions.low)).max())
    return result


if __name__ == "__main__":
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for agent in sorted(Path(sys.argv[1]).glob("*/*/*.zip")):
            if (result := errors(agent, Path(scratch))) is not None:
                results[f"{agent.parents[1].name.upper()} {agent.stem}"] = result
                print(agent, result, flush=True)
    rows = [["", "Median over agents", "Worst agent", "Refused"]]
    for name, label in (("default", "The default, with float64"), ("float32", "float32=True")):
        values = [result[name] for result in results.values() if name in result]
        refused = [agent for agent, result in results.items() if name not in result]
        rows.append(
            [label, f"{np.median(values):.1e}", f"{max(values):.1e}", ", ".join(refused) or "None"]
        )
    title = f"The largest error of {len(results)} agents, as a share of the action's range"
    record("onnx_float32", {"tables": {title: rows}, "results": results})
