"""Does depth pay? Recognisers of 3 and 10 layers on an4, and RHNs by depth against by layers.

RNNFAST_DATA=DIR python bench/depth_study.py --plot depth.png

Each run has one thread, and as many go at once as there are cores. Finished runs are kept in
--runs, so a study that is stopped goes on from there.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import time
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import numpy as np
import tables
from tqdm import tqdm

import rnnfast as rf

RECIPE = {"hidden_size": 48, "epochs": 50, "skip": None, "holdout": 0.0}
DEPTHS = (3, 10)
STACKS: dict[str, dict[str, Any]] = {
    "LSTM": {},
    "LSTM, residual skip": {"skip": "residual"},
    "LSTM, highway skip": {"skip": "highway"},
    "HighwayLSTM": {"cell": "HighwayLSTM"},
    "ResidualLSTM": {"cell": "ResidualLSTM"},
}
MEASURES = {"parameters": "Parameters", "loss": "Training loss", "cer": "CER, %", "wer": "WER, %"}


class Run(NamedTuple):
    name: str
    depth: int
    options: dict[str, Any]
    held_out: bool

    @property
    def key(self) -> str:
        return json.dumps([self.options, self.held_out], sort_keys=True)


def _rhn_of_size(parameters: int, **shape: int) -> dict[str, Any]:
    def size(width: int) -> int:
        return rf.RHN(120, width, bidirectional=True, **shape).num_parameters  # type: ignore[arg-type]

    width = min(range(1, 512), key=lambda width: abs(size(width) - parameters))
    return {"cell": "RHN", "hidden_size": width, **shape}


def models(width: int) -> dict[tuple[str, int], dict[str, Any]]:
    """Both kinds of RHN have the size of the plain LSTM of the same depth."""
    found = {
        (name, depth): {"num_layers": depth, **options}
        for name, options in STACKS.items()
        for depth in DEPTHS
    }
    for name, axis in (("RHN, by depth", "depth"), ("RHN, by layers", "num_layers")):
        for depth in DEPTHS:
            size = rf.LSTM(120, width, depth, bidirectional=True).num_parameters
            found[name, depth] = _rhn_of_size(size, **{"depth": 1, "num_layers": 1, axis: depth})
    return found


def measure(run: Run) -> tuple[str, dict[str, float]]:
    rf.set_num_threads(1)
    train, test = corpora.splits("an4", run.held_out)
    started = time.perf_counter()
    result = rf.speech.train(train.inputs, texts=train.targets, progress=False, **run.options)
    return run.key, {
        "parameters": result.model.num_parameters,
        "loss": result.history.epochs[-1].train_loss,
        "seconds": time.perf_counter() - started,
        **result.model.evaluate(*test),
    }


def measure_all(runs: list[Run], kept: Path) -> dict[str, dict[str, float]]:
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.touch()
    done = dict(map(json.loads, kept.read_text("utf-8").splitlines()))
    left = sorted((run for run in runs if run.key not in done), key=lambda run: -run.depth)
    with multiprocessing.get_context("spawn").Pool(rf.get_num_threads()) as pool:
        for key, figures in tqdm(pool.imap_unordered(measure, left), total=len(left), unit="run"):
            done[key] = figures
            with kept.open("a", encoding="utf-8") as file:
                print(json.dumps([key, figures]), file=file)
    return done


Results = dict[tuple[str, int], list[dict[str, float]]]  # by model and depth, then by seed


def table(results: Results) -> str:
    lines = []
    for (name, depth), seeds in results.items():
        parameters, loss, cer, wer = ([seed[key] for seed in seeds] for key in MEASURES)
        figures = corpora.spread(loss, 1, 2), corpora.spread(cer), corpora.spread(wer)
        lines.append([name, str(depth), f"{parameters[0]:,.0f}", *figures])
    return tables.table(["Model", "Depth", *MEASURES.values()], lines)


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    names = list(dict.fromkeys(name for name, _ in results))
    for shift, depth in zip((-0.2, 0.2), DEPTHS, strict=True):
        rates = np.array([[100 * seed["wer"] for seed in results[name, depth]] for name in names])
        places = np.arange(len(names)) + shift
        axes.barh(places, rates.mean(1), 0.38, label=f"depth {depth}")
        axes.plot(rates, places, "k.", markersize=4)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("Greedy WER on an4, % (the mean, and each seed)")
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpora.add_flags(parser, ["an4"], seeds=3)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("build/depth_study.jsonl"))
    args = parser.parse_args()
    recipe: dict[str, Any] = RECIPE | dict(args.set)
    runs = [
        Run(name, depth, recipe | options | {"seed": seed}, args.held_out)
        for (name, depth), options in models(recipe["hidden_size"]).items()
        for seed in range(args.seeds)
    ]
    done, results = measure_all(runs, args.runs), Results()
    for run in runs:
        results.setdefault((run.name, run.depth), []).append(done[run.key])
    print(table(results))
    if args.plot is not None:
        draw(results, args.plot)


if __name__ == "__main__":
    main()
