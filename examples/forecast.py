"""Forecast the last fifth of a series from the rest, against two forecasts that learn nothing."""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rnnfast as rf


def make_up_demand(hours: int) -> np.ndarray:
    """Return an hourly demand with two peaks a day, quiet weekends, drifting weather and noise."""
    rng, hour = np.random.default_rng(0), np.arange(hours)
    peaks = np.exp(-((hour % 24 - 8) ** 2) / 6) + 1.4 * np.exp(-((hour % 24 - 18) ** 2) / 10)
    weekday = hour // 24 % 7 < 5
    weather = np.convolve(rng.normal(size=hours), 0.98 ** np.arange(200))[:hours]
    return 50 + (10 + 15 * weekday) * peaks + weather + rng.normal(size=hours)


def read_column(path: Path, name: str | None) -> np.ndarray:
    lines = path.read_text("utf-8-sig").strip().splitlines() or [""]
    reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    header = [field.strip().casefold() for field in next(reader)]
    if name is not None and name.casefold() not in header:
        raise ValueError(f"its first line, {lines[0]!r}, names no column {name!r}")
    column, values = -1 if name is None else header.index(name.casefold()), []
    for row in reader:
        if not any(map(str.strip, row)):
            if len(header) == 1:
                raise ValueError(f"line {reader.line_num} has no value")
        elif len(row) != len(header):
            raise ValueError(f"line {reader.line_num} and the first differ in their columns")
        elif row[0].strip().casefold() == "total":
            raise ValueError(f"line {reader.line_num} is a total, and not part of the series")
        else:
            values.append(float(row[column]))
    return np.asarray_chkfinite(values)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", nargs="?", type=Path, help="with a header, oldest row first, no gaps")
parser.add_argument("--column", help="its name; by default the last column")
parser.add_argument("--window", type=int, default=168, help="the steps that a forecast reads")
parser.add_argument("--horizon", type=int, default=12, help="the steps that it looks ahead")
parser.add_argument("--period", type=int, default=24, help="the steps in the series' cycle")
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--plot", default="forecast.png")
args = parser.parse_args()

try:
    series = read_column(args.csv, args.column) if args.csv else make_up_demand(24 * 7 * 30)
except (OSError, ValueError) as error:
    parser.error(f"cannot read a series from {args.csv}: {error}")
split, span = len(series) * 4 // 5, args.window + args.horizon
if args.period > args.window:
    parser.error("--window must be at least --period")
if split < span or len(series) - split < args.horizon:
    parser.error(f"{len(series)} values are too few for this --window and --horizon")

# No training window reaches the split, and every value to be forecast lies after it.
past, future = np.hsplit(sliding_window_view(series[:split], span), [args.window])
known, actual = np.hsplit(sliding_window_view(series[split - args.window :], span), [args.window])

# The network sees changes from the latest value, so that it can follow a series to new levels.
model = rf.SequenceRegressor(
    "GRU", hidden_size=32, bidirectional=False, pooling="last", dropout=0, random_state=0
)
model.set_params(epochs=args.epochs).fit(past - past[:, -1:], future - past[:, -1:])
latest = known[:, -1:]
forecasts = {
    "GRU": latest + model.predict(known - latest).reshape(actual.shape),
    "last value": latest.repeat(args.horizon, 1),
    "last period": known[:, np.arange(args.horizon) % args.period - args.period],
}

figure, (left, right) = plt.subplots(
    1, 2, figsize=(11, 4), width_ratios=[2, 1], layout="constrained"
)
for name, forecast in forecasts.items():
    errors = np.abs(forecast - actual).mean(0)
    print(f"{name}: mean absolute error {errors.mean():.4g}")
    right.plot(np.arange(1, args.horizon + 1), errors, ".-", label=name)
right.set(xlabel="steps ahead", ylabel="mean absolute error", ylim=0, title="The whole test part")
right.legend()

steps = np.arange(split + args.horizon - 1, len(series))[:200]
left.plot(steps, series[steps], color="0.5", label="actual")
left.plot(steps, forecasts["GRU"][:200, -1], label=f"GRU, {args.horizon} steps ahead")
left.set(xlabel="step", title="The start of the test part" + ("" if args.csv else " (made up)"))
left.margins(y=0.15)
left.legend(ncols=2, loc="upper right")
figure.savefig(args.plot, dpi=150)
print(f"Wrote {args.plot}")
