"""`rnnfast speech transcribe`: prints each recording's text or labels."""

from __future__ import annotations

import argparse
import math
import sys
import time
from typing import Any

from rnnfast._base.workers import in_parallel
from rnnfast._cli._flags import add_json_keys, add_quiet
from rnnfast._cli._printing import USER_ERROR_STATUS, one_line, print_json
from rnnfast._cli.speech import _decoding
from rnnfast._cli.speech._inputs import add_input_flags
from rnnfast._cli.speech._origins import print_failure
from rnnfast._data import speech_corpus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL AUDIO... [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file or checkpoint")
    add("audio", nargs="+", metavar="AUDIO", help="files, folders, manifests or Kaldi directories")
    _decoding.add_flags(parser)
    add_input_flags(parser, targets=False)
    add_quiet(parser)
    add_json_keys(
        parser,
        "transcripts (each: source, and text, label or frames), failures (each: source, error), "
        "seconds (to read and decode the recordings, several at once), audio_seconds, "
        "real_time_factor (seconds over audio_seconds)",
    )


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from rnnfast.speech import AudioError, seconds_of

    model = _decoding.load_model(args)
    decoding = _decoding.keywords(model, args)
    options = _decoding.read_options_for(model, args)
    inputs = [speech_corpus.read_without_targets(path, options) for path in args.audio]
    jobs = [
        job for each in inputs for job in zip(each.names, each.origins, each.audio, strict=True)
    ]

    def transcribe(source: Any) -> tuple[Any, float]:
        try:
            return model.transcribe(source, **decoding), seconds_of(source)
        except AudioError as error:
            return error, 0

    results, failures = [], []
    started, audio_seconds = time.perf_counter(), 0.0
    answers = in_parallel(transcribe, [source for *_, source in jobs])
    bar = tqdm(answers, total=len(jobs), unit="clip", leave=False, disable=args.quiet or None)
    for (result, duration), (name, origin, _) in zip(bar, jobs, strict=True):
        audio_seconds += duration
        if isinstance(result, AudioError):
            print_failure(origin, str(result))
            failures.append({"source": name, "error": str(result)})
            continue
        result = result.tolist() if model.task == "frames" else result
        if args.json:
            results.append({"source": name, model.task: result})
        else:
            tqdm.write(f"{_printable(name)}\t{_as_line(result)}")
            sys.stdout.flush()  # so that the results so far survive if the run is killed
    if args.json:
        seconds = time.perf_counter() - started
        print_json(
            {
                "transcripts": results,
                "failures": failures,
                "seconds": seconds,
                "audio_seconds": audio_seconds,
                "real_time_factor": seconds / audio_seconds if audio_seconds else math.nan,
            }
        )
    if len(jobs) == len(failures) == 1:
        raise SystemExit(USER_ERROR_STATUS)  # a summary would repeat the one failure
    if failures:
        raise ValueError(f"{len(failures):,} of the {len(jobs):,} recordings gave no result")


def _printable(name: str) -> str:
    return name if name.isprintable() else one_line(name)


def _as_line(result: Any) -> str:
    return " ".join(map(str, result)) if isinstance(result, list) else one_line(str(result))
