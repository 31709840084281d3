"""The `vecnorm` command. Each subcommand imports only what it needs."""

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict

import helpers
from helpers.inspection import summary
from helpers.inspection.check import check_files, check_path
from helpers.inspection.recover import recover_from_zip
from helpers.inspection.table import stats_table
from helpers.runtime import stats_format
from helpers.runtime.extras import needs_extra
from helpers.runtime.files import as_path, free_name, replacing
from helpers.runtime.normalizer import Normalizer

_STATS = "statistics: SB3's .pkl of any age, a .json, or a model zip that holds them"
_EXIT_CODES = "Exit codes: 0 for success, 1 for bad input or a refusal, 2 for wrong usage."
_FLAGS = {"stats=False": "--no-stats", "stats=": "--stats ", "trust=True": "--trust"}


def _inspect(args: argparse.Namespace) -> None:
    """Show a statistics file by feature. Needs NumPy alone, and runs nothing in the file."""
    norm = Normalizer.load(args.file)
    print(stats_format.encode(norm).rstrip() if args.json else stats_table(norm))


def _convert(args: argparse.Namespace) -> None:
    """Convert statistics to JSON, with NumPy alone, or to a pickle that this SB3 can load."""
    _check_output(args, (".json", ".pkl"))
    _write_statistics(Normalizer.load(args.input), args)


def _recover(args: argparse.Namespace) -> None:
    """Get lost statistics back from a model. With --env, it searches for them by playing."""
    _check_output(args, (".json", ".pkl"))
    if not args.output.parent.is_dir():  # before the search, not after it
        raise ValueError(f"There is no folder {args.output.parent} to write into.")
    if args.env is None:
        result = recover_from_zip(args.model, clip_obs=args.clip_obs)
    else:
        with needs_extra("Searching for statistics"):
            from stable_baselines3.common.env_util import make_vec_env
        if ":" in args.env:
            sys.path.append(os.getcwd())
        if args.n_envs < 1:
            raise ValueError(f"--n-envs must be 1 or more, not {args.n_envs}.")
        with closing(make_vec_env(args.env, args.n_envs, args.seed)) as venv:
            result = helpers.recover_statistics(
                args.model,
                venv,
                args.max_steps,
                clip_obs=args.clip_obs,
                seed=args.seed,
                trust=args.trust,
            )
    print(result)
    _write_statistics(result.normalizer, args)


def _write_statistics(norm: Normalizer, args: argparse.Namespace) -> None:
    is_taken = os.path.lexists(args.output) and not args.force  # while the command ran
    output = free_name(args.output, first=2) if is_taken else args.output
    if output.suffix.lower() == ".json":
        norm.save(output)
    else:
        with needs_extra("Writing a .pkl"):
            from helpers.training.sb3.stats_file import as_wrapper
        with replacing(output) as draft:
            as_wrapper(norm).save(str(draft))
    print(f"Wrote {output}")


def _export(args: argparse.Namespace) -> None:
    """Export a policy with its normalization inside. Runs no code from the model unless told to."""
    _check_output(args, (".npz", ".onnx"))
    stats = False if args.no_stats else args.stats
    helpers.export_policy(
        args.model,
        args.output,
        stats,
        algorithm=args.algorithm,
        float32=args.float32,
        trust=args.trust,
    )
    print(f"Wrote {args.output}. Its actions match model.predict.")


def _check(args: argparse.Namespace) -> int:
    """Say whether a model and its statistics belong together. Runs nothing in them."""
    if args.stats is None:
        results, skipped = check_path(args.model)
    else:
        results, skipped = [check_files(args.model, args.stats)], []
    if args.json:
        rows = [asdict(each) for each in results]
        print(json.dumps(rows if args.stats is None else rows[0], indent=1, default=str))
    else:
        print(summary.project(results, skipped))
    return int(any(each.state == "refused" for each in results))


def _advise(args: argparse.Namespace) -> None:
    """Time the VecEnvs on an env, and name the one to use."""
    if ":" in args.env_id:
        sys.path.append(os.getcwd())
    print(helpers.advise(args.env_id, args.n_envs, seconds=args.seconds))


def _check_output(args: argparse.Namespace, suffixes: tuple[str, str]) -> None:
    if args.output.suffix.lower() not in suffixes:
        raise ValueError(f"The output must end in {' or '.join(suffixes)}, unlike {args.output}.")
    if os.path.lexists(args.output) and not args.force:
        raise ValueError(f"{args.output} exists. Choose another name, or pass --force.")


def _with_flags(message: object) -> str:
    """The message with this command's flags for Python's arguments. Paths stay as they are."""
    text = re.sub(
        r"(?<= )(stats=False|stats=|trust=True)(?=[ .,']|$)", lambda m: _FLAGS[m[0]], str(message)
    )
    return text.replace("--stats  ", "--stats ")


def parser() -> argparse.ArgumentParser:
    """The command's arguments."""
    about = "Work with Stable-Baselines3's VecNormalize statistics and vectorized envs."
    top = argparse.ArgumentParser("vecnorm", description=about, epilog=_EXIT_CODES)
    top.add_argument("--version", action="version", version=helpers.__version__)
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        run: Callable[[argparse.Namespace], int | None], example: str
    ) -> argparse.ArgumentParser:
        name, text = run.__name__[1:], run.__doc__ or ""
        epilog = f"Example: vecnorm {name} {example}"
        sub = commands.add_parser(
            name, help=text.split(". ")[0].rstrip("."), description=text, epilog=epilog
        )
        sub.set_defaults(run=run)
        return sub

    def output(sub: argparse.ArgumentParser, kinds: str, default: str | None = None) -> None:
        text = f"the {kinds} to write" + (" (default: %(default)s)" if default else "")
        nargs = "?" if default else None
        sub.add_argument(
            "output", metavar="OUT", type=as_path, nargs=nargs, default=default, help=text
        )
        sub.add_argument("-f", "--force", action="store_true", help="replace OUT if it exists")

    def model(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("model", metavar="MODEL", help="a model zip, or an agent's folder")
        sub.add_argument("--trust", action="store_true", help="run the code that MODEL needs")

    sub = command(_check, "model.zip vecnormalize.pkl")
    sub.add_argument("model", metavar="PATH", help="a model zip, or a folder with models in it")
    sub.add_argument("stats", metavar="STATS", nargs="?", help=f"{_STATS} (default: search)")
    sub.add_argument("--json", action="store_true", help="print every result as JSON")

    sub = command(_inspect, "vecnormalize.pkl")
    sub.add_argument("file", metavar="FILE", help=_STATS)
    sub.add_argument("--json", action="store_true", help="print the JSON format instead")

    sub = command(_convert, "vecnormalize.pkl stats.json")
    sub.add_argument("input", metavar="IN", help=_STATS)
    output(sub, ".json or .pkl")

    sub = command(_export, "model.zip policy.npz")
    model(sub)
    output(sub, ".npz or .onnx", "policy.npz")
    choice = sub.add_mutually_exclusive_group()
    choice.add_argument("--stats", metavar="FILE", help=f"{_STATS} (default: as check finds)")
    choice.add_argument("--no-stats", action="store_true", help="observations were not normalized")
    sub.add_argument("--algorithm", help="such as PPO (default: read from MODEL)")
    sub.add_argument("--float32", action="store_true", help="in an .onnx, use no doubles")

    sub = command(_recover, "model.zip recovered.pkl --env Hopper-v5")
    model(sub)
    output(sub, ".pkl, for VecNormalize.load, or the .json", "recovered.json")
    sub.add_argument("--env", metavar="ENV_ID", help="a simulator to search in, as for advise")
    sub.add_argument("--n-envs", type=int, default=8, help="envs to search with (default: 8)")
    sub.add_argument("--max-steps", type=int, default=500_000, help="the budget (default: 500000)")
    sub.add_argument("--clip-obs", type=float, help="the lost wrapper's, if you know it")
    sub.add_argument("--seed", type=int, default=0, help="for the envs and the search (default: 0)")

    sub = command(_advise, "CartPole-v1 --n-envs 8")
    sub.add_argument("env_id", metavar="ENV_ID", help="a Gymnasium id, or my_module:MyEnv-v0")
    sub.add_argument("--n-envs", type=int, default=16, help="envs to train with (default: 16)")
    sub.add_argument("--seconds", type=float, default=30, help="the budget (default: 30)")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    args = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(
                f"vecnorm: warning: {_with_flags(text)}", file=sys.stderr
            )
            code = args.run(args) or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, ImportError) as error:
        message = _with_flags(error)
    except Exception as error:  # from the user's env or model
        message = f"{type(error).__name__}: {error}"
    print(f"vecnorm: {message}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
