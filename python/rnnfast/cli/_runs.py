"""The files of a long training run: its model, its checkpoint and its learning curve."""

from __future__ import annotations

import argparse
import contextlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rnnfast.cli._outputs import require_outputs
from rnnfast.cli._plot import require_plottable

_CHECKPOINT_SUFFIX = ".checkpoint"


def add_flags(parser: argparse.ArgumentParser, checkpoint_seconds: float) -> None:
    add = parser.add_argument
    add("--plot", metavar="FILE", help="draw the learning curve, as .png, .svg or .pdf")
    add("--resume", action="store_true", help=f"go on from MODEL{_CHECKPOINT_SUFFIX}")
    add(
        "--checkpoint-seconds",
        type=float,
        default=checkpoint_seconds,
        metavar="X",
        help="the time between checkpoints within an epoch (default: %(default)g)",
    )


def outputs(args: argparse.Namespace) -> dict[str, str | None]:
    return {
        "the model": args.output,
        "the checkpoint": str(_checkpoint(args)),
        "the plot": args.plot,
    }


@contextlib.contextmanager
def resumable(
    args: argparse.Namespace, inputs: Mapping[str, str | None]
) -> Iterator[dict[str, Any]]:
    """Checks the files, and gives the keywords that every task's `train` takes.

    The checkpoint is removed when the block ends well, so the block must save the model.
    """
    checkpoint = _checkpoint(args)
    require_outputs(outputs(args), inputs)
    if args.plot is not None:
        require_plottable(args.plot)
    try:
        yield {
            "checkpoint": checkpoint,
            "checkpoint_seconds": args.checkpoint_seconds,
            "resume": _should_resume(args, checkpoint),
            "seed": args.seed,
            "progress": not args.quiet,
        }
    except KeyboardInterrupt:
        if checkpoint.exists():
            raise KeyboardInterrupt(
                f"run the same command with --resume to go on from {checkpoint}"
            ) from None
        raise
    checkpoint.unlink(missing_ok=True)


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
