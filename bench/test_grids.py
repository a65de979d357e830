"""`pytest bench`: each contender on each row, at the variant that wins a short trial."""

import pytest
from grids import GRIDS, OPTION_COSTS
from option_costs import checked_variants
from peers import PEERS

from rnnfast._cli.bench.compare import agreeing_variants
from rnnfast._cli.bench.contenders import NUMPY, RNNFAST, numpy_variants
from rnnfast._cli.bench.timing import race, thread_counts, wait_until_idle

THREADS = thread_counts()
OTHERS = PEERS | {NUMPY: numpy_variants}
ENTRIES = [
    pytest.param(row, name, id=f"{suite}-{row.name}-{name}".replace(" ", "_"))
    for suite, rows in GRIDS.items()
    for row in rows
    for name in (RNNFAST, *OTHERS)
]


def time_best(benchmark, work, variants):
    trial = race({"trial": variants}, 0.3, max(THREADS), min_rounds=2)
    won = trial.timings["trial"]
    (best,) = [one for one in variants if (one.threads, one.form) == (won.threads, won.form)]
    benchmark.extra_info.update(
        flops=work.flops, peak_gflops=trial.peak / 1e9, threads=best.threads, form=best.form
    )
    wait_until_idle()
    with best.setting():
        best.step()
        benchmark(best.step)


@pytest.mark.parametrize(("row", "name"), ENTRIES)
def test_grid(benchmark, row, name):
    work = row.workload()
    # rnnfast's own entry is checked against the reference, and the others against rnnfast.
    other = NUMPY if name == RNNFAST else name
    benchmark.group = f"{row.mode}: {row.name}"
    contenders = agreeing_variants(work, {other: OTHERS[other]}, THREADS)
    if name not in contenders:
        pytest.skip(f"{name} cannot run this row")
    time_best(benchmark, work, contenders[name])


@pytest.mark.parametrize(
    "row",
    [*{row.shape: row.plain() for row in OPTION_COSTS}.values(), *OPTION_COSTS],
    ids=lambda row: f"{row.shape_name}-{row.shape.layers}-{row.option or 'plain'}",
)
def test_option(benchmark, row):
    work = row.workload()
    benchmark.group = f"options: {row.cell} {row.shape_name}, layers: {row.shape.layers}"
    time_best(benchmark, work, checked_variants(row, work, THREADS))
