import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from helpers import Normalizer, SyncedEvalCallback, load_agent, save_agent
from helpers.training.sb3 import playing
from tests.agents import bare, small
from tests.envs import RandomEnv, assert_same


@pytest.mark.parametrize(("n_envs", "steps"), [(2, [10, 20, 30]), (4, [12, 20, 32])])
def test_counts_env_steps(tmp_path, n_envs, steps):
    callback = SyncedEvalCallback(bare(), every_steps=10, log_path=tmp_path, verbose=0)
    small(PPO, VecNormalize(bare(n_envs=n_envs)), callback=callback)
    assert isinstance(callback, EvalCallback) and callback.evaluations_timesteps == steps


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("wrap", [lambda venv: venv, lambda venv: VecNormalize(venv, clip_obs=9)])
def test_syncs_freezes_and_reports_raw_returns(tmp_path, algorithm, wrap):
    train = VecNormalize(bare(), clip_obs=0.5, epsilon=0.1)
    no_monitor = wrap(DummyVecEnv([RandomEnv]))
    callback = SyncedEvalCallback(no_monitor, every_steps=32, log_path=tmp_path, verbose=0)
    small(algorithm, train, callback=callback)
    obs = np.random.default_rng(0).uniform(5, 50, (20, 3))
    assert_same(callback.eval_env.normalize_obs(obs), train.normalize_obs(obs))
    assert callback.eval_env.obs_rms.count == train.obs_rms.count
    assert not isinstance(no_monitor, VecNormalize) or no_monitor.clip_obs == 0.5
    assert train.training and train.norm_reward
    per_step = np.sum(callback.evaluations_results) / np.sum(callback.evaluations_length)
    assert 8 < per_step < 12


def test_best_model_keeps_the_statistics_of_its_moment(tmp_path):
    class Fading(RandomEnv):
        reward = 100

        def step(self, action):
            self.reward -= 1
            return self.observation_space.sample(), self.reward, True, False, {}

    callback = SyncedEvalCallback(Fading(), 8, tmp_path, verbose=0)
    small(PPO, VecNormalize(bare()), callback=callback)
    best, venv = load_agent(tmp_path, bare())
    assert best.num_timesteps == 8 and round(Normalizer.from_vec_env(venv).count) == 10


def test_the_agent_that_is_there_plays_for_its_place_whatever_score_is_stored(tmp_path, capsys):
    class Paying(RandomEnv):
        def step(self, action):
            return self.observation_space.sample(), float(action.sum()), True, False, {}

    def saved_agent_earning(sign):
        model = small(PPO, VecNormalize(bare()), 48, n_epochs=1)
        model.policy.action_net.bias.data.fill_(2 * sign)
        save_agent(model, tmp_path, score=-sign * 1e6)

    def restart():
        small(PPO, VecNormalize(bare()), 16, callback=SyncedEvalCallback(Paying(), 16, tmp_path))
        return load_agent(tmp_path, bare())[0].num_timesteps

    saved_agent_earning(+1)
    assert restart() == 48 and "stays until beaten" in capsys.readouterr().out
    saved_agent_earning(-1)
    assert restart() == 16


def test_bare_eval_env_gets_the_stack_and_child_callbacks_work():
    space = spaces.Dict(image=spaces.Box(0, 255, (36, 36, 1), np.uint8), arm=spaces.Box(0, 9, (2,)))
    train = VecFrameStack(VecNormalize(bare(space), norm_obs_keys=["arm"]), 2)
    stop = StopTrainingOnRewardThreshold(0)
    callback = SyncedEvalCallback(RandomEnv(space), 8, callback_on_new_best=stop, verbose=0)
    assert small(PPO, train, callback=callback).num_timesteps == 8


def test_refusals():
    train = VecNormalize(bare())
    for env, message in [(train, "is the training env"), (bare(spaces.Box(0, 1, (9,))), "space")]:
        with pytest.raises(ValueError, match=message):
            small(PPO, train, callback=SyncedEvalCallback(env))
    for options in ({"every_steps": 0}, {"eval_freq": 5}):
        with pytest.raises(ValueError, match="every_steps"):
            SyncedEvalCallback(bare(), **options)


def test_an_agent_that_cannot_play_here_is_refused_before_training(tmp_path):
    save_agent(small(PPO, bare(actions=spaces.Discrete(2)), 16, n_epochs=1), tmp_path)
    model = small(PPO, bare(), 0)
    with pytest.raises(ValueError, match="another best_folder.*action space"):
        model.learn(16, SyncedEvalCallback(bare(), 8, tmp_path))
    assert model.num_timesteps == 0


def test_the_same_episodes_each_time_and_the_history_lasts(tmp_path):
    def train(model):
        callback = SyncedEvalCallback(bare(), 16, log_path=tmp_path, verbose=0, n_eval_episodes=2)
        model.learn(32, callback, reset_num_timesteps=False)
        return np.load(tmp_path / "evaluations.npz")

    train(model := small(PPO, bare(), 0, n_epochs=1))
    with train(model) as history:
        assert history["timesteps"].tolist() == [16, 32, 48, 64]
        assert (history["results"] == history["results"][0]).all()  # they ignore the actions
    with train(small(PPO, bare(), 0, n_epochs=1)) as history:
        assert history["timesteps"].tolist() == [16, 32]
    assert len(np.load(tmp_path / "evaluations-earlier-1.npz")["timesteps"]) == 4


def test_evaluation_that_cannot_end_is_refused(monkeypatch):
    class Endless(RandomEnv):
        def step(self, action):
            return self.observation_space.sample(), 0.0, False, False, {}

    def evaluate(env):
        return small(PPO, bare(), 2, callback=SyncedEvalCallback(env, 2, n_eval_episodes=1))

    monkeypatch.setattr(playing, "MAX_EPISODE_STEPS", 20)
    with pytest.raises(ValueError, match="may never end.*TimeLimit"):
        evaluate(Endless())
    with pytest.raises(ValueError, match="outside Monitor"):
        evaluate(make_vec_env(Endless, wrapper_class=lambda env: TimeLimit(env, 5)))
    assert evaluate(TimeLimit(Endless(), 21)).num_timesteps == 16


@pytest.mark.parametrize(("bonus", "kept"), [(0, []), (5, [16])])
def test_the_best_agent_of_another_env_is_set_aside_when_it_is_beaten(bonus, kept, tmp_path):
    def callback(bonus):
        class Paying(RandomEnv):
            def step(self, action):
                return self.observation_space.sample(), bonus + float(action.sum()), True, False, {}

        return SyncedEvalCallback(Paying(), 16, tmp_path, verbose=0)

    small(PPO, VecNormalize(bare()), 16, callback=callback(0))
    model = load_agent(tmp_path, bare(), training=True)[0]
    model.policy.action_net.bias.data.fill_(2)
    model.learn(16, callback(bonus), reset_num_timesteps=False)
    assert load_agent(tmp_path, bare())[0].num_timesteps == 32
    assert [load_agent(at, bare())[0].num_timesteps for at in tmp_path.glob("earlier*")] == kept
