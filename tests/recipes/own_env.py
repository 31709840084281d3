"""A reader's envs, unregistered and with constructor arguments, and the recipes set up for them."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from tests.scripts import recipe, with_settings

LENGTH = 8  # of an episode


class Battery(gym.Env):
    """Buy and sell at a noisy price. Its Discrete action is looked up in a dict."""

    def __init__(self, price, fee, power=None):
        self.price, self.fee = price, fee
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Box(-power, power, (1,), np.float64) if power else Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.charge = 0, self.np_random.uniform()
        return self.observe(), {}

    def observe(self):
        self.now = self.np_random.normal(self.price, 10)
        return np.float32([self.now, self.charge])

    def step(self, action):
        is_discrete = isinstance(self.action_space, Discrete)
        flow = {0: -1.0, 1: 0.0, 2: 1.0}[action] if is_discrete else float(action[0])
        reward = flow * (self.price - self.now) - self.fee * abs(flow)
        self.time, self.charge = self.time + 1, np.clip(self.charge + 0.1 * flow, 0, 1)
        return self.observe(), reward, False, self.time == LENGTH, {}


class GoalBattery(Battery):
    """The same with a Dict observation, and a charge to reach, for HER."""

    def __init__(self, price, fee, power=None):
        super().__init__(price, fee, power)
        goal = Box(0, 1, (1,), np.float32)
        self.observation_space = Dict(
            observation=self.observation_space, achieved_goal=goal, desired_goal=goal
        )

    def observe(self):
        obs = super().observe()
        goal = np.float32([self.np_random.uniform()])
        return dict(observation=obs, achieved_goal=obs[1:], desired_goal=goal)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


NET = "policy_kwargs=dict(net_arch=[8])"
ON_POLICY = f"dict(n_steps=16, batch_size=16, n_epochs=2, {NET})"
OFF_POLICY = f"dict(buffer_size=2000, learning_starts=32, batch_size=8, train_freq=4, {NET})"
HER = f"{OFF_POLICY} | dict(replay_buffer_class=sb3.HerReplayBuffer)"
PROJECTS = {
    "PPO": dict(ALGO="sb3.PPO", OPTIONS=ON_POLICY, make_env="lambda: Battery(50, fee=0.1)"),
    "PPO, Dict": dict(
        ALGO="sb3.PPO", OPTIONS=ON_POLICY, make_env="lambda: GoalBattery(50, 0.1, power=0.5)"
    ),
    "DQN": dict(ALGO="sb3.DQN", OPTIONS=OFF_POLICY, make_env="lambda: Battery(50, fee=0.1)"),
    "SAC, HER": dict(ALGO="sb3.SAC", OPTIONS=HER, make_env="lambda: GoalBattery(50, 0.1, 0.5)"),
}
SMALL = dict(N_ENVS=2, STEPS=128, SAVE_EVERY=32, EVAL_EVERY=64, WARM_UP=32, SEEDS="range(3)")
IMPORTS = "from tests.recipes.own_env import Battery, GoalBattery\n"


def own(name, project="PPO", **settings):
    """A recipe's text, small, on one of `PROJECTS`."""
    defaults = {k: v for k, v in (PROJECTS[project] | SMALL).items() if k not in settings}
    return IMPORTS + with_settings(recipe(name, **settings), **defaults)


def env_of(project):
    return eval(PROJECTS[project]["make_env"])()
