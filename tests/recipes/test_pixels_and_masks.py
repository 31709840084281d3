"""The recipes for stacked frames and for action masks."""

import pytest

from tests.recipes.own_env import own
from tests.scripts import contents, recipe, run

pytestmark = pytest.mark.slow
SHORT_GAMES = """
import ale_py, gymnasium
gymnasium.spec("PongNoFrameskip-v4").kwargs["max_num_frames_per_episode"] = 400
"""
RECORD_PREDICT = """
from stable_baselines3.common.policies import BasePolicy
seen, real_predict = [], BasePolicy.predict
def recording(policy, obs, *args, **named):
    action, state = real_predict(policy, obs, *args, **named)
    seen.append((obs, action))
    return action, state
BasePolicy.predict = recording
"""
REPLAY_IN_A_VEC_ENV = """
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack
venv = VecFrameStack(make_atari_env(make_env, seed=0), N_STACK)
obs = venv.reset()
for stack, action in seen:
    np.testing.assert_array_equal(stack, obs[0])
    obs, *_ = venv.step([action])
print(len(seen))
"""
REFUSE_ILLEGAL_ACTIONS = """
from gymnasium.envs.toy_text import TaxiEnv
real_step = TaxiEnv.step
def step(taxi, action):
    assert taxi.action_mask(taxi.s)[action], "illegal action"
    return real_step(taxi, action)
TaxiEnv.step = step
"""
NEVER_FIRES = """
import ale_py, gymnasium, stable_baselines3
class NeverFires:
    steps = 0
    def predict(self, obs, deterministic):
        self.steps += 1
        assert self.steps < 1000, "The game is stuck"
        return 0, None
stable_baselines3.PPO.load = lambda path: NeverFires()
"""


@pytest.fixture
def atari():
    pytest.importorskip("ale_py")
    pytest.importorskip("cv2")


def test_the_plain_loop_sees_the_stacks_that_training_saw(atari, tmp_path):
    text = recipe("pixels", N_ENVS=1, STEPS=8, EVAL_EVERY=8, EPISODES=1)
    text = text.replace("n_steps=128", "n_steps=8")
    run(SHORT_GAMES + text + "assert type(model.env) is type(callback.eval_env)", tmp_path)
    before = contents(tmp_path)
    text = SHORT_GAMES + RECORD_PREDICT + recipe("pixels_play") + REPLAY_IN_A_VEC_ENV
    assert int(run(text, tmp_path).split()[-1]) > 50
    assert contents(tmp_path) == before


def test_an_agent_that_never_presses_fire_finishes_breakout(atari, tmp_path):
    text = NEVER_FIRES + RECORD_PREDICT.replace("BasePolicy.predict", "NeverFires.predict")
    text += recipe("pixels_play").replace("Pong", "Breakout") + REPLAY_IN_A_VEC_ENV
    printed = run(text + "assert len(venv.get_attr('episode_returns')[0]) == 1", tmp_path)
    assert printed.startswith("Return: ")


def test_training_evaluation_and_play_take_only_legal_actions(tmp_path):
    text = recipe("masks", N_ENVS=1, STEPS=256, EVAL_EVERY=100)
    text = text.replace("n_eval_episodes=20", "n_eval_episodes=1")
    printed = run(REFUSE_ILLEGAL_ACTIONS + text, tmp_path)
    assert "New best" in printed and "Return:" in printed


def test_each_masked_evaluation_plays_the_same_episodes_of_a_readers_env(tmp_path):
    masked = "lambda: ActionMasker(GoalBattery(50, 0.1), lambda _: [False, True, True])"
    text = own("masks", make_env=masked).replace("n_eval_episodes=20", "n_eval_episodes=2")
    text = text.replace("-> bool:\n", "-> bool:\n        print(eval_env.old_obs['desired_goal'])\n")
    goals = [line for line in run(text, tmp_path).splitlines() if line.startswith("[[")]
    assert len(goals) > 1 and len(set(goals)) == 1
