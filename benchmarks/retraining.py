"""With the statistics lost, is it better to search for them, or to train on under new ones?

    python benchmarks/retraining.py FOLDER...

The folders are those of `wrong_statistics.py`, whose recorded result gives the scale of skill. Both
ways get the same env steps, and then play that study's 20 episodes. A stopped run resumes.
"""

from typing import Any

import recovery
import zoo
from record import record
from stable_baselines3.common.vec_env import VecNormalize
from study import run_jobs

from helpers import Normalizer, load_agent
from helpers.teaching import recorded

# Re-estimating fails on each.
AGENTS = ["A2C Pendulum", "A2C LunarLanderContinuous", "A2C Hopper", "PPO Walker2d"]
STEPS, SEED = 100_000, 2000


def train(agent: zoo.Agent, steps: int, seed: int) -> dict[str, Any]:
    """Go on with the agent's own settings and number of envs, under a new `VecNormalize`."""
    n_envs = agent.trained_envs
    model, venv = load_agent(agent.zip, agent.envs(n_envs, seed), False, training=True)
    venv = VecNormalize(venv, gamma=model.gamma)
    model.set_env(venv)
    model.set_random_seed(seed)
    model.verbose, model.tensorboard_log = 0, None
    model.learn(steps)
    returns = zoo.play_frozen(agent, model, Normalizer.from_vec_env(venv))
    return {"returns": returns, "taken": model.num_timesteps}


def main() -> None:
    agents, workers = zoo.command_line(__doc__)

    def run(name: str, way: str, steps: int, seed: int) -> dict[str, Any]:
        if way == "training":
            return train(agents[name], steps, seed)
        found = recovery.search(agents[name], steps, recovery.ENVS, seed)
        return {"returns": found["returns"], "taken": found["steps"]}

    ways = ("search", "training")
    jobs = [dict(name=name, way=way, steps=STEPS, seed=SEED) for name in AGENTS for way in ways]
    runs = run_jobs("retraining", run, jobs, workers)
    known = {each["name"]: each["returns"] for each in recorded("wrong_statistics")["agents"]}
    skills = {}
    for name in AGENTS:
        played = {each["way"]: each["returns"] for each in runs if each["name"] == name}
        if len(played) == len(ways):
            played = {"re-estimated": known[name]["re-estimated"], **played}
            scale = known[name]["right"], known[name]["random"]
            skills[name] = {way: zoo.skill(returns, *scale) for way, returns in played.items()}
    rows = [[name, *(f"{round(100 * s)}%" for s in by.values())] for name, by in skills.items()]
    table = [["Agent", "Re-estimated", "Search", "More training"], *rows]
    tables = {f"Skill after {STEPS:,} env steps": table}
    record("retraining", {"tables": tables, "steps": STEPS, "skills": skills})


if __name__ == "__main__":
    main()
