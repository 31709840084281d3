"""`no_vecenv.py` plays as the VecEnv does, and meets a bad reading with an alarm and the safe action."""

import re
import subprocess
import sys

import pytest

from tests.recipes.own_env import PROJECTS, own
from tests.scripts import RECIPES, attempt, contents, run

pytestmark = pytest.mark.slow
# The reading of step 3 is spoiled, or with `lasting`, all from then on. The env prints each action.
MACHINE = """
class Machine(gym.Wrapper):
    def step(self, action):
        print("action", action)
        obs, *rest = self.env.step(action)
        if self.env.time == 3 or {lasting} and self.env.time > 3:
            obs["observation"] = obs["observation"].astype(float)
            {spoil}
        return obs, *rest
"""
SAFE = "action [0.125]"


def on_machine(spoil, lasting=False, **settings):
    machine = "lambda: Machine(GoalBattery(50, 0.1, 0.5))"
    text = own("no_vecenv", "PPO, Dict", make_env=machine, SAFE_ACTION=[0.125], **settings)
    return "import gymnasium as gym" + MACHINE.format(spoil=spoil, lasting=lasting) + text


@pytest.mark.parametrize("project", PROJECTS)
def test_a_healthy_machine_scores_what_the_vec_env_scores(project, folder):
    before = contents(folder)
    safe = 1 if project in ("PPO", "DQN") else [0.0]
    printed = run(own("no_vecenv", project, SAFE_ACTION=safe), folder)
    assert run(own("evaluate", project, SEEDS=[0]), folder).startswith(printed.strip() + " ")
    assert contents(folder) == before


@pytest.mark.parametrize("project", ["PPO, Dict"])
class TestBadReadings:
    @pytest.mark.parametrize(
        "spoil, alarm",
        [
            ('obs["observation"][0] = float("nan")', "missing reading"),
            ('obs["observation"] = obs["observation"][:1]', "missing reading"),
            ('del obs["desired_goal"]', "missing reading"),
            ('obs["observation"][0] = -9999', "far from anything"),
            ('obs["desired_goal"][0] = 1.2', "outside its bounds"),
        ],
    )
    def test_one_bad_reading_gets_one_alarm_and_one_safe_action(self, spoil, alarm, folder):
        lines = run(on_machine(spoil, WINDOW=2), folder).splitlines()
        assert alarm in lines[3] and lines[4] == SAFE
        assert lines.count(SAFE) == sum(line.startswith("ALARM") for line in lines) == 1

    def test_a_drifting_sensor_is_found_though_each_reading_is_possible(self, folder):
        printed = run(on_machine('obs["observation"][0] += 55', True, WINDOW=3), folder)
        assert "has drifted" in printed and "far from" not in printed
        assert printed.splitlines()[-2] == SAFE

    def test_ctrl_c_sends_the_safe_action(self, folder):
        outcome = attempt(on_machine("raise KeyboardInterrupt"), folder)
        assert outcome.code and outcome.out.splitlines()[-1] == SAFE

    def test_the_same_alarms_work_without_torch(self, folder):
        from helpers import export_policy

        export_policy(folder / "agent/model.zip", folder / "policy.npz")
        text = on_machine('obs["observation"][0] = -9999')
        expected = run(text, folder)
        page = (RECIPES / "no_vecenv.md").read_text("utf-8")
        block = re.search(r"```python\n(# Load the agent.*?)```", page, re.S)[1]
        text = re.sub(r"# Load the agent.*(?=# Watch)", lambda _: block, text, flags=re.S)
        text = re.sub(r"^.*(stable_baselines3|sb3\.).*\n", "", text, flags=re.M)
        start = (
            f"import sys; sys.modules['torch'] = None; sys.path += [{str(RECIPES.parents[1])!r}]\n"
        )
        command = [sys.executable, "-c", start + text]
        printed = subprocess.check_output(command, cwd=folder, text=True)
        assert printed.splitlines()[3:5] == expected.splitlines()[3:5]
        assert float(printed.split()[-1]) == pytest.approx(float(expected.split()[-1]), abs=0.011)


@pytest.mark.parametrize("safe", [None, 7])
def test_the_reader_must_choose_a_safe_action_before_the_machine_moves(safe, folder):
    text = own("no_vecenv", SAFE_ACTION=safe).replace("\n", "\nBattery.reset = None\n", 1)
    assert "SAFE_ACTION" in attempt(text, folder).err.splitlines()[-1]
