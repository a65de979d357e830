"""Manages the files of a training command: its input, checkpoint, model and learning curve.

No other file of the commands knows that, with --mpi, several ranks run the command together.
"""

from __future__ import annotations

import argparse
import contextlib
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rnnfast._cli import _plot, _remembered
from rnnfast._cli._flags import add_note
from rnnfast._cli._input_flags import columns_note, read_options
from rnnfast._cli._loading import load_as
from rnnfast._cli._outputs import require_outputs
from rnnfast._cli._printing import USER_ERROR_STATUS, print_notice
from rnnfast._data import text_files
from rnnfast._distributed import Ranks, launched_job, read_own_lines
from rnnfast._io.atomic import remove_partials
from rnnfast._save_load import save_with_notes
from rnnfast.training import CHECKPOINT_SECONDS, NotedPath

_CHECKPOINT_SUFFIX = ".checkpoint"
_Model = TypeVar("_Model")


def add_flags(parser: argparse.ArgumentParser, source: argparse.Action) -> None:
    """Add the flags of a run. `source` is the argument that names what it learns from."""
    source.required = False  # With --resume, the checkpoint has it.
    parser.set_defaults(default_of=parser.get_default)
    add = parser.add_argument
    add("--pretrained", metavar="FILE", help="a model to train further, which is not changed")
    add("--plot", metavar="FILE", help="draw the learning curve, as .png, .svg or .pdf")
    add(
        "--resume",
        action="store_true",
        help=f"go on from MODEL{_CHECKPOINT_SUFFIX}, which remembers the inputs and options",
    )
    add(
        "--checkpoint-seconds",
        type=float,
        default=CHECKPOINT_SECONDS,
        metavar="X",
        help="the time between checkpoints within an epoch (default: %(default)g)",
    )
    add("--mpi", action="store_true", help="share the work between the ranks that mpiexec starts")
    add_note(
        parser,
        "resuming",
        "MODEL.checkpoint is written after each epoch, every --checkpoint-seconds and at Ctrl-C or "
        "SIGTERM, and is removed once MODEL is saved. It remembers every argument except --mpi, "
        "--threads, --json and --quiet, and works from any folder. With --resume, you may change "
        "--plot, --checkpoint-seconds and the paths of the inputs and of any cache, but the inputs "
        "must hold the same data. Any other change is an error. A checkpoint from Python remembers "
        "no arguments, so repeat them all. If neither file exists, --resume warns and starts "
        "afresh. The reported seconds include the earlier part of the run.",
    )


def outputs(args: argparse.Namespace) -> dict[str, str | None]:
    return {
        "the model": args.output,
        "the checkpoint": str(_checkpoint(args)),
        "the plot": args.plot,
    }


class TrainingRun:
    """What a `train` command reads and writes. With --mpi, each rank reads only its share."""

    def __init__(self, args: argparse.Namespace, resume: bool, ranks: Ranks) -> None:
        self._args, self._ranks, self._notes = args, ranks, columns_note(args)
        # An error inside this context, on any rank, is raised on them all.
        self.reading = ranks.failing_together
        # Only one process prints results and writes files.
        self.is_reporting = ranks.is_first
        checkpoint = _checkpoint(args)
        # These arguments are common to every task's `train`.
        self.keywords: dict[str, Any] = {
            "checkpoint": NotedPath(checkpoint, _remembered.note(args, checkpoint)),
            "checkpoint_seconds": args.checkpoint_seconds,
            "resume": resume,
            "seed": args.seed,
            "progress": not args.quiet,
            "comm": ranks.comm,
        }

    def load_pretrained(self, kind: type[_Model], noun: str, command: str) -> _Model | None:
        """Return the model that --pretrained names, if any. The arguments are `load_as`'s."""
        with self.reading():
            path = self._args.pretrained
            return None if path is None else load_as(path, kind, noun, command)

    def read_text(self, path: str) -> str:
        """Return this process's share of the lines that `text_files.read_text` would give."""
        options, ranks = read_options(self._args), self._ranks
        text = read_own_lines(
            None if path == text_files.STDIN else path,
            lambda read: text_files.decode(path, options, read),
            ranks,
        )
        if ranks.all(text_files.is_blank(text)):
            raise text_files.blank_file_error(path)
        # The file's end is tidied by the last rank whose share holds more than newlines.
        is_continued = ranks.any_later(text.count("\n") < len(text))
        return text if is_continued else text_files.with_one_final_newline(text)

    def share_of(self, names: Sequence[str], path: str) -> slice:
        """Return this process's share of the items in `path`, which all must have read alike."""
        checksum = zlib.crc32(ascii(names).encode())
        self._ranks.require_same({f"the checksum of the names in {path}": checksum})
        return self._ranks.even_share(len(names))

    def finish(self, result: Any, unit: str, report: Callable[[], None]) -> None:
        """Write the model and the plot, only then remove the checkpoint, and call `report`."""
        if not self.is_reporting:
            return
        args = self._args
        remove_partials(args.output)
        save_with_notes(result.model, args.output, self._notes)
        if args.plot is not None:
            curve = _plot.learning_curve(result.history, result.model.rnn, unit)
            _plot.save_figure(curve, args.plot)
        _checkpoint(args).unlink(missing_ok=True)
        report()


@contextlib.contextmanager
def resumable(args: argparse.Namespace, source: str) -> Iterator[TrainingRun]:
    """Check the files that a run will write, and say how to resume it if it is interrupted.

    With --resume, `args` gains what the checkpoint remembers. `source` is "text" or "data".
    """
    checkpoint = _checkpoint(args)

    def recall() -> dict[str, Any]:
        return _remembered.recalled(args, checkpoint) if args.resume and checkpoint.exists() else {}

    def prepare() -> bool:
        if getattr(args, source) is None:
            lack = "record it" if checkpoint.exists() else "exist"
            cause = f"as {checkpoint} does not {lack}" if args.resume else "except with --resume"
            raise ValueError(f"{source.upper()} is required, {cause}")
        inputs = {
            f"the {source}": getattr(args, source),
            f"the validation {source}": args.valid,
            "the pretrained model": args.pretrained,
        }
        listed = {role: one if isinstance(one, list) else [one] for role, one in inputs.items()}
        require_outputs(outputs(args), listed)
        if args.plot is not None:
            _plot.require_plottable(args.plot)
        return _should_resume(args, checkpoint)

    with launched_job(args.mpi, print_notice, USER_ERROR_STATUS) as ranks:
        vars(args).update(ranks.on_first(recall))
        run = TrainingRun(args, ranks.on_first(prepare), ranks)
        try:
            yield run
        except KeyboardInterrupt as interrupt:
            if checkpoint.exists():
                raise type(interrupt)(
                    f"give the same -o with --resume to go on from {checkpoint}"
                ) from None
            raise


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
        # A run that is killed before its first checkpoint leaves neither file.
        warnings.warn(f"{checkpoint} does not exist: starting from the beginning", stacklevel=1)
    return False
