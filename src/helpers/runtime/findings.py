"""What `diagnose` and `check_files` return: findings, their codes, and the report."""

import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Literal

Severity = Literal["error", "warning", "note"]
PAGE = "book/troubleshooting.html"
SITE = ""  # the wheel that a published site offers has that site's address here
ENTRY_VARIABLE = "VECENV_BOOK_ENTRY"
"""The workshop kit's notebooks set this to the address of its own entries, with `{code}` in it."""

CODES = {
    "stats-missing": "The statistics are missing",
    "stats-new": "The statistics started again from nothing",
    "stats-stale": "The statistics inside the model are stale",
    "stats-doubled": "The env normalizes twice",
    "stats-foreign": "The statistics belong to another env or run",
    "stats-other-step": "The statistics are from another step",
    "stats-frozen": "The model's env is frozen",
    "stats-not-saved": "A callback saves weights without statistics",
    "wrong-file": "A file is not what it should be",
    "worker-dead": "A worker process has ended",
    "false-transition": "A false transition follows each episode",
    "monitor-outside": "Reported returns are scaled",
    "monitor-missing": "No episodes are logged",
    "replay-shape": "The replay buffer gets the wrong shape",
    "image-normalized": "An image is normalized, so it gets no CNN",
    "stack-truncates": "A frame stack rounds normalized values to integers",
    "gamma-differs": "The wrapper's gamma is not the algorithm's",
    "recurrent-state": "A recurrent policy needs its state back",
    "masks-dropped": "Evaluation leaves out the action masks",
    "model-untrained": "The model has never trained",
    "eval-updating": "Evaluating changes the statistics",
    "eval-is-training": "The eval env is the training env",
    "freeze-missed": "The freeze did not reach VecNormalize",
    "eval-settings": "The normalization settings differ from training",
    "stats-unexpected": "The model trained without normalization",
    "eval-stack": "The eval env is wrapped differently",
    "eval-class": "Training and evaluation use different VecEnv classes",
    "callback-interval": "A callback runs less often than it seems",
    "few-rollouts": "More envs mean fewer iterations",
    "few-updates": "More envs mean fewer updates per transition",
    "seeds-shared": "Envs share a seed",
    "global-random": "An env draws from a global generator",
    "attribute-shadowed": "set_attr did not reach the env",
    "gym-normalizer": "Each env keeps statistics of its own",
    "stats-not-finite": "The statistics hold NaN or inf",
    "stats-outlier": "An outlier has flattened a feature",
    "constant-feature": "A feature was constant in training",
    "inputs-clipped": "Observations do not fit the statistics",
    "inputs-unscaled": "Raw observations are far from unit scale",
    "dtype-truncates": "An integer space drops the observations' fractions",
    "time-limit-outside": "The time limit lies outside Monitor",
    "score-dropped": "The agent scores less than in training",
}
"""Each code and its title. A code keeps its meaning, and is the anchor of its entry on `PAGE`."""

_COLOURS = {"error": "#D55E00", "warning": "#E69F00", "note": "#767676"}  # most serious first
_IMPORTS = {
    "copy": "copy deepcopy",
    "gymnasium.wrappers": "NormalizeReward",
    "helpers": "FrozenNormalize Normalizer load_agent",
    "sb3_contrib": "ARS CrossQ MaskablePPO QRDQN RecurrentPPO TQC TRPO",
    "sb3_contrib.common.maskable.callbacks": "MaskableEvalCallback",
    "stable_baselines3": "A2C DDPG DQN PPO SAC TD3",
    "stable_baselines3.common.callbacks": "CheckpointCallback",
    "stable_baselines3.common.env_util": "make_vec_env",
    "stable_baselines3.common.evaluation": "evaluate_policy",
    "stable_baselines3.common.vec_env": "DummyVecEnv VecCheckNan VecExtractDictObs VecFrameStack "
    "VecMonitor VecNormalize VecTransposeImage sync_envs_normalization unwrap_vec_normalize",
    "warnings": "filterwarnings",
}


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, or worth knowing."""

    code: str
    """A stable name for the kind of fault, such as `stats-missing`."""
    severity: Severity
    """`"error"` is certain, `"warning"` is likely, and `"note"` is for information."""
    message: str
    """The evidence: what was seen, and where."""
    fix: str = ""
    """Python in plain SB3, with the advice as comments."""

    def __post_init__(self) -> None:
        if self.code not in CODES or self.severity not in _COLOURS:
            raise ValueError(f"Unknown code {self.code!r} or severity {self.severity!r}.")

    @property
    def title(self) -> str:
        """The kind of fault in a few words."""
        return CODES[self.code]

    @property
    def entry(self) -> str:
        """The page and anchor of its troubleshooting entry, from the root of the book's site."""
        return f"{PAGE}#{self.code}"

    @property
    def link(self) -> str:
        """The address that opens its entry, or nothing where the book's is not known."""
        if template := os.environ.get(ENTRY_VARIABLE):
            return template.replace("{code}", self.code)
        return SITE + self.entry if SITE else ""

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.severity.upper()} {self.code}: {self.title}",
                wrapped(self.message, "  "),
                *(["  Fix:", textwrap.indent(self.fix, "    ")] if self.fix else []),
                f"  See {self.link or self.entry}",
            ]
        )

    def _repr_html_(self) -> str:
        entry = f"{PAGE}#<b>{self.code}</b>"
        if self.link:
            entry = f'<a href="{escape(self.link)}">troubleshooting: {self.code}</a>'
        return (
            f'<div style="border-left:4px solid {_COLOURS[self.severity]};padding:0 .7em;margin:.8em 0">'
            f'<p style="margin:.3em 0"><b>{self.severity.capitalize()}: {escape(self.title)}.</b> '
            f"{escape(self.message)}</p>"
            f"<details{' open' * (self.severity != 'note')}><summary>Fix</summary>"
            '<pre style="color:inherit;background:rgba(128,128,128,.12);padding:.5em;margin:.3em 0;'
            f'white-space:pre-wrap;overflow-wrap:anywhere">{escape(self.fix)}</pre></details>'
            f'<p style="margin:.3em 0;overflow-wrap:anywhere">See {entry}</p></div>'
        )


class Undecided(str):
    """A sentence on why there is no telling whether the statistics are right."""


Result = Finding | str
"""What a check yields: a finding, or a sentence on what it could not check."""


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `diagnose` or `check_files`. Print it, or end a notebook cell with it."""

    findings: list[Finding]
    """Errors first, then warnings, then notes."""
    unchecked: list[str]
    """What could not be checked, and why."""

    @classmethod
    def of(cls, results: Iterable[Result | None]) -> "Report":
        """Sort the results of checks into a report, dropping repeats."""
        unique = list(dict.fromkeys(results))
        findings = [each for each in unique if isinstance(each, Finding)]
        findings.sort(key=lambda finding: list(_COLOURS).index(finding.severity))
        return cls(findings, [each for each in unique if isinstance(each, str)])

    @property
    def errors(self) -> list[Finding]:
        """The findings that are certain."""
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def problems(self) -> list[Finding]:
        """The errors and the warnings. A healthy set-up has none."""
        return [finding for finding in self.findings if finding.severity != "note"]

    @property
    def summary(self) -> str:
        """One line, such as `1 error, 2 notes.`"""
        counts = Counter(finding.severity for finding in self.findings)
        parts = [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items()]
        line = ", ".join(parts if self.problems else ["No errors or warnings", *parts]) + "."
        if not self.problems and any(isinstance(each, Undecided) for each in self.unchecked):
            return f"{line} Whether the statistics are right could not be checked."
        return line

    def __repr__(self) -> str:
        parts = [self.summary, *map(str, self.findings)]
        if self.unchecked:
            items = (wrapped(item, "  - ") for item in self.unchecked)
            parts.append("\n".join(["Not checked:", *items]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{self.summary}</b></p>", *(each._repr_html_() for each in self.findings)]
        if self.unchecked:
            items = "".join(f"<li>{escape(item)}</li>" for item in self.unchecked)
            parts.append(
                f"<details><summary>Not checked ({len(self.unchecked)})</summary>"
                f"<ul>{items}</ul></details>"
            )
        return f'<div class="report" style="color:inherit">{"".join(parts)}</div>'


def fix(advice: str, *lines: str) -> str:
    """A finding's fix: `advice` as a comment, the imports that `lines` need, and `lines`."""
    code = re.sub(r"#.*", "", "\n".join(lines))
    needed = set(re.findall(r"\b(\w+)[(.]", code)) - set(re.findall(r"import (\w+)", code))
    imports = [
        f"from {module} import {', '.join(used)}"
        for module, names in _IMPORTS.items()
        if (used := [name for name in names.split() if name in needed])
    ]
    comments = textwrap.wrap(advice, 72, break_long_words=False, break_on_hyphens=False)
    return "\n".join([*(f"# {line}" for line in comments), *imports, *lines])


VARY_IT = fix("If it can change in use, vary it in training too, or drop it from the observation.")
RECOVER = "If the file was never saved, try recover_statistics(model, env) or vecnorm recover."


def wrapped(text: str, indent: str) -> str:
    """`text` in lines of 80 columns, with paths and code kept whole."""
    return textwrap.fill(
        text,
        80,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
