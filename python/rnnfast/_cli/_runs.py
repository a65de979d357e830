"""A long training run: its ranks, its model file, its checkpoint and its learning curve."""

from __future__ import annotations

import argparse
import contextlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rnnfast import save
from rnnfast._cli import _mpi, _plot
from rnnfast._cli._outputs import require_outputs
from rnnfast._ranks import Ranks
from rnnfast._storage import remove_partials
from rnnfast.training._checkpoint import CHECKPOINT_SECONDS

_CHECKPOINT_SUFFIX = ".checkpoint"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--plot", metavar="FILE", help="draw the learning curve, as .png, .svg or .pdf")
    add("--resume", action="store_true", help=f"go on from MODEL{_CHECKPOINT_SUFFIX}")
    add(
        "--checkpoint-seconds",
        type=float,
        default=CHECKPOINT_SECONDS,
        metavar="X",
        help="the time between checkpoints within an epoch (default: %(default)g)",
    )
    add("--mpi", action="store_true", help="share the work between the ranks that mpiexec starts")


def outputs(args: argparse.Namespace) -> dict[str, str | None]:
    return {
        "the model": args.output,
        "the checkpoint": str(_checkpoint(args)),
        "the plot": args.plot,
    }


@contextlib.contextmanager
def resumable(
    args: argparse.Namespace, inputs: Mapping[str, str | None]
) -> Iterator[tuple[Ranks, dict[str, Any]]]:
    """Checks the files, and gives the ranks and the keywords that every task's `train` takes."""
    checkpoint, resume = _checkpoint(args), False
    with _mpi.job(args.mpi) as ranks:
        with ranks.together():
            if ranks.is_first:
                require_outputs(outputs(args), inputs)
                if args.plot is not None:
                    _plot.require_plottable(args.plot)
                resume = _should_resume(args, checkpoint)
        keywords = {
            "checkpoint": checkpoint,
            "checkpoint_seconds": args.checkpoint_seconds,
            "resume": ranks.first(resume),
            "seed": args.seed,
            "progress": not args.quiet,
            "comm": ranks.comm,
        }
        try:
            yield ranks, keywords
        except KeyboardInterrupt:
            if checkpoint.exists():
                raise KeyboardInterrupt(
                    f"run the same command with --resume to go on from {checkpoint}"
                ) from None
            raise


def finish(result: Any, unit: str, args: argparse.Namespace) -> None:
    """On the first rank: writes the model and the plot, and only then removes the checkpoint."""
    remove_partials(args.output)
    save(result.model, args.output)
    if args.plot is not None:
        _plot.save_figure(_plot.learning_curve(result.history, result.model.rnn, unit), args.plot)
    _checkpoint(args).unlink(missing_ok=True)


def _checkpoint(args: argparse.Namespace) -> Path:
    return Path(args.output + _CHECKPOINT_SUFFIX)


def _should_resume(args: argparse.Namespace, checkpoint: Path) -> bool:
    if checkpoint.exists():
        if not args.resume:
            raise FileExistsError(
                f"{checkpoint} holds an unfinished run: add --resume, or delete it to start afresh"
            )
        return True
    if args.resume:
        if Path(args.output).exists():
            raise FileNotFoundError(
                f"{checkpoint} does not exist, so there is no run to resume: "
                f"leave out --resume to train afresh and replace {args.output}"
            )
        # As after a run that was killed before its first checkpoint.
        warnings.warn(f"{checkpoint} does not exist: starting from the beginning", stacklevel=1)
    return False
