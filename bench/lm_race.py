"""Trains a character model with `rnnfast lm train`'s defaults, in each precision, then in PyTorch.

rnnfast's seconds are its whole command's, start-up, validation and saving included. PyTorch's
are its training loop's alone.
"""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

Results = dict[str, tuple[float, float]]  # by model: bits per character, and seconds


def _rnnfast(*arguments: str | Path) -> str:
    command = [sys.executable, "-m", "rnnfast", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode)  # it has given the reason on stderr
    return done.stdout


def _race_rnnfast(train: Path, valid: Path, precision: str) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.safetensors")
        start = time.perf_counter()
        _rnnfast("lm", "train", train, "-o", model, "--seed", "0", "--precision", precision)
        seconds = time.perf_counter() - start

        def bits(*flags: str) -> float:
            result = json.loads(_rnnfast("lm", "eval", model, valid, "--json", *flags))
            return float(result["bits_per_token"])

        return {
            f"rnnfast, {precision}": (bits(), seconds),
            f"rnnfast, {precision}, then int8": (bits("--precision", "int8"), seconds),
        }


def _race_pytorch(train: Path, valid: Path, peak_rate: float) -> tuple[float, float]:
    from torch_lm import train_and_score

    return train_and_score(train.read_text("utf-8"), valid.read_text("utf-8"), peak_rate)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--data", type=Path, help="has train.txt and valid.txt (default: $RNNFAST_DATA/shakespeare)"
    )
    add("--peak-rate", type=float, default=6e-3, help="PyTorch's one-cycle peak (default: 6e-3)")
    add("--only", choices=("rnnfast", "pytorch"), help="run one of the two")
    args = parser.parse_args(argv)
    if args.data is None and "RNNFAST_DATA" not in os.environ:
        parser.error("give --data, or set RNNFAST_DATA")
    if not 0 < args.peak_rate < math.inf:
        parser.error(f"--peak-rate must be above 0 and finite, got {args.peak_rate}")
    folder = (args.data or Path(os.environ["RNNFAST_DATA"], "shakespeare")).resolve()
    train, valid = folder / "train.txt", folder / "valid.txt"
    for path in (train, valid):
        if not path.is_file():
            parser.error(f"{path} is not a file")

    results = Results()
    if args.only != "pytorch":
        for precision in ("float32", "bfloat16"):
            results |= _race_rnnfast(train, valid, precision)
    if args.only != "rnnfast":
        results["PyTorch"] = _race_pytorch(train, valid, args.peak_rate)
    print("| Model | Bits per character on valid.txt | Training seconds |\n| --- | ---: | ---: |")
    for name, (bits, seconds) in results.items():
        print(f"| {name} | {bits:.3f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
