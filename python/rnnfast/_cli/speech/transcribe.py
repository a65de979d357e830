"""`rnnfast speech transcribe`."""

from __future__ import annotations

import argparse
import math
import sys
import time
from typing import Any

from rnnfast._cli._printing import MISTAKE_STATUS, one_line, print_json
from rnnfast._cli.speech import _decoding
from rnnfast._data import speech_corpus
from rnnfast._data.utterances import tell_fault


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL AUDIO... [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file or checkpoint")
    add("audio", nargs="+", metavar="AUDIO", help="files, folders, manifests or Kaldi directories")
    _decoding.add_flags(parser)
    speech_corpus.add_input_flags(parser, targets=False)


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from rnnfast.speech import AudioError, seconds_of

    model = _decoding.load_model(args)
    decoding = _decoding.keywords(model, args)
    inputs = [speech_corpus.read_audio(path, args) for path in args.audio]
    jobs = [job for each in inputs for job in zip(each.names, each.places, each.audio, strict=True)]
    results, failures = [], []
    seconds = audio_seconds = 0.0
    for name, place, source in tqdm(jobs, unit="clip", leave=False, disable=args.quiet or None):
        try:
            started = time.perf_counter()
            result = model.transcribe(source, **decoding)
            taken = time.perf_counter() - started
            audio_seconds += seconds_of(source)
        except AudioError as error:
            tell_fault(place, str(error))
            failures.append({"source": name, "error": str(error)})
            continue
        seconds += taken
        result = result.tolist() if model.task == "frames" else result
        if args.json:
            results.append({"source": name, model.task: result})
        else:
            tqdm.write(f"{_printable(name)}\t{_as_line(result)}")
            sys.stdout.flush()  # so that a run that is killed keeps what it had done
    if args.json:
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
        raise SystemExit(MISTAKE_STATUS)  # its one line has said everything
    if failures:
        raise ValueError(f"{len(failures):,} of the {len(jobs):,} recordings gave no result")


def _printable(name: str) -> str:
    return name if name.isprintable() else one_line(name)


def _as_line(result: Any) -> str:
    return " ".join(map(str, result)) if isinstance(result, list) else one_line(str(result))
