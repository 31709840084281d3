"""What the debugging clinic keeps out of sight: one case's training run, and folded reports."""

from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import VecNormalize

from helpers.runtime.findings import Report
from helpers.teaching.envs.fan import Fan, make_logs
from helpers.teaching.figures import show_html

FIRST_STEPS, MORE_STEPS, STOPPED_AT = 2000, 100_000, 4000
EXPLORATION_FRACTION = 0.1  # DQN's default


class _Rows(KVWriter):
    """Keeps each dump of the log, with the part of each key that SB3 prints in its table."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        """Keep one dump."""
        self.rows.append({key.partition("/")[2]: value for key, value in key_values.items()})


def continued_run(seed: int) -> list[dict[str, Any]]:
    """SB3's log of a DQN that trains briefly, is told to go on for far longer, and is stopped."""
    env = VecNormalize(make_vec_env(lambda: Fan(make_logs("relative", seed)[0])), norm_reward=False)
    model = DQN(
        "MlpPolicy",
        env,
        learning_rate=1e-2,
        gamma=0.0,  # an action changes only its own reward
        train_freq=16,
        buffer_size=STOPPED_AT,
        exploration_fraction=EXPLORATION_FRACTION,
        stats_window_size=10,
        policy_kwargs={"net_arch": [16]},
        seed=seed,
        device="cpu",
    )
    log = _Rows()
    model.set_logger(Logger(None, [log]))
    model.learn(FIRST_STEPS, log_interval=10)
    give_up = ConvertCallback(lambda _locals, _globals: model.num_timesteps < STOPPED_AT)
    model.learn(MORE_STEPS, give_up, log_interval=10, reset_num_timesteps=False)
    return log.rows


def second_opinion(report: Report) -> None:
    """Display a report's errors and warnings, folded, so that Run All gives nothing away."""
    findings = Report(report.problems, unchecked=[])
    show_html(
        f"<details><summary>What <code>diagnose</code> says</summary>{findings._repr_html_()}</details>",
        str(findings),
    )
