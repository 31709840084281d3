"""What `advise` returns, and how it reads in a terminal and in a notebook."""

import math
import textwrap
from dataclasses import dataclass
from html import escape
from statistics import mean, stdev

from helpers.training.advice.candidates import Adapted, Candidate

SHORT_OF_TIME = "it needs more seconds"
OTHER_CODE = (
    "A batched env is another implementation of the task, and takes no Gymnasium wrapper of a "
    "single env. Evaluate the trained agent on the original."
)
CLOSE_ENOUGH = 0.97  # SB3's own classes are preferred when they come this near to the fastest


@dataclass(frozen=True)
class Timing:
    """One candidate's evidence."""

    candidate: Candidate
    rounds: tuple[float, ...]
    """Env steps a second, in each round. The rounds have equal steps."""

    @property
    def rate(self) -> float:
        """Env steps a second over all rounds, resets included."""
        return 1 / mean(1 / rate for rate in self.rounds)

    @property
    def noise(self) -> float:
        """Twice the standard error of `rate`, as a share of it. Infinite after a single round."""
        if len(self.rounds) < 2:
            return math.inf
        return 2 * stdev(self.rate / rate for rate in self.rounds) / math.sqrt(len(self.rounds))


@dataclass(frozen=True, repr=False)
class Advice:
    """The VecEnv to use, the evidence for it, and code to paste."""

    env: str
    """The env as Python code: a quoted id, or a function's name."""
    n_envs: int
    cores: int
    start_method: str
    timings: tuple[Timing, ...]
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Timing:
        """The fastest candidate, or a plainer one that is within 3% of it."""
        enough = CLOSE_ENOUGH * max(timing.rate for timing in self.timings)
        return min(
            (timing for timing in self.timings if timing.rate >= enough),
            key=lambda timing: (
                isinstance(timing.candidate, Adapted),
                timing.candidate.vec_env == "GroupedVecEnv",
                timing.candidate.n_workers,
            ),
        )

    @property
    def vec_env(self) -> str:
        """The name of the class to use."""
        return self.best.candidate.vec_env

    @property
    def n_workers(self) -> int:
        """How many processes it starts beside the main one."""
        return self.best.candidate.n_workers

    @property
    def code(self) -> str:
        """Code that makes the VecEnv as it was timed."""
        if isinstance(self.best.candidate, Adapted):
            library, envs = self.best.candidate.code(self.n_envs)
            return (
                f"{library}\nfrom stable_baselines3.common.vec_env import VecMonitor\n"
                "from helpers import VectorEnvAdapter\n\n"
                f"envs = {envs}\nvenv = VecMonitor(VectorEnvAdapter(envs))"
            )
        lines = ["from stable_baselines3.common.env_util import make_vec_env"]
        remark = [f"# {self.env} is your function for one env."] * self.env.isidentifier()
        if not self.n_workers:
            return "\n".join(
                [*lines, "", *remark, f"venv = make_vec_env({self.env}, n_envs={self.n_envs})"]
            )
        ours = self.vec_env == "GroupedVecEnv"
        lines += [
            f"from {'helpers' if ours else 'stable_baselines3.common.vec_env'} import {self.vec_env}",
            "",
            *remark,
            "# With a small network, also call torch.set_num_threads(1).",
            'if __name__ == "__main__":',
            "    venv = make_vec_env(",
            f"        {self.env}, n_envs={self.n_envs}, vec_env_cls={self.vec_env},",
            f"        vec_env_kwargs={self.best.candidate.arguments(self.start_method)},",
            "    )",
        ]
        return "\n".join(lines)

    def _verdict(self) -> str:
        cores = f"{self.cores} usable core{'s' * (self.cores > 1)}"
        verdict = f"Use {self.best.candidate}, for {self.n_envs} × {self.env} on {cores}."
        is_rough = self.best.noise == math.inf or any(SHORT_OF_TIME in note for note in self.notes)
        return verdict + " This is provisional: run it again with more seconds." * is_rough

    def _rows(self) -> list[tuple[str, str, str, str]]:
        return [("Candidate", "Steps/s", "Noise", "Against Dummy")] + [
            (
                str(timing.candidate),
                f"{timing.rate:,.{0 if timing.rate > 100 else 1}f}",
                f"±{timing.noise:.0%}" if timing.noise < math.inf else "unknown",
                f"{timing.rate / self.timings[0].rate:.2f} ×",
            )
            for timing in self.timings
        ]

    def _remarks(self) -> list[str]:
        best, n = self.best, self.n_envs
        level = [
            str(other.candidate)
            for other in self.timings
            if other is not best
            and abs(other.rate / best.rate - 1) <= math.hypot(best.noise, other.noise) < math.inf
        ]
        return [
            *([f"Within the noise of this choice: {'; '.join(level)}."] if level else []),
            *([OTHER_CODE] if isinstance(best.candidate, Adapted) else []),
            *self.notes,
            "These are env steps alone, with random actions. profile_training(model) says how much "
            "of your training they are.",
            f"More envs change learning, whatever the class. With {n}, PPO's rollout is {n} × n_steps, "
            f"so start from n_steps={max(16, 2048 // n)}, not 2048. SAC, TD3 and DQN update once for "
            f"{n} × train_freq transitions unless you raise gradient_steps. Divide eval_freq and "
            f"save_freq by {n}.",
        ]

    def __repr__(self) -> str:
        table = "\n".join("  {:<28}{:>9}{:>9}{:>15}".format(*row) for row in self._rows())
        remarks = [textwrap.fill(remark, 88) for remark in self._remarks()]
        return "\n\n".join([self._verdict(), table, *remarks, self.code])

    def _repr_html_(self) -> str:
        rows = "".join(
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:left;padding:.3em .7em">{escape(cell)}</{tag}>'
                for cell in row
            )
            + "</tr>"
            for number, row in enumerate(self._rows())
            for tag in ["td" if number else "th"]
        )
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self._remarks())
        return (
            f'<div style="max-width:45em"><p><b>{escape(self._verdict())}</b></p>'
            f'<div tabindex="0" style="overflow-x:auto"><table>{rows}</table></div>{remarks}'
            f'<pre tabindex="0" style="overflow-x:auto">{escape(self.code)}</pre></div>'
        )
