import os
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf
from mpi_support import uneven
from rnnfast._cli._main import build_parser
from rnnfast._cli._runs import TrainingRun
from rnnfast._data.options import ReadOptions
from rnnfast._data.text_files import read_text
from rnnfast._distributed import Ranks
from rnnfast.training import SGD, AdamW, Linear, Model, fit, one_cycle, squared_error
from support import assert_close, assert_same_bits, normal
from toy_task import Echo, interrupt_at

QUIET = {"seed": 0, "progress": False}
EXACT = {"hidden_size": 8, "dropout": 0.0, "dtype": "float64", "epochs": 2, **QUIET}


class Regression(Model):
    def __init__(self, seed=0):
        self.rnn = rf.GRU(2, 5, dtype="float64", seed=seed)
        self.output = Linear(5, 2, dtype="float64", seed=seed)
        self.frozen = Linear(2, 2, dtype="float64", seed=seed)

    def train_step(self, x, state, rng):
        h, _, rnn_backward = self.rnn.vjp(x)
        y, output_backward = self.output.vjp(h)
        loss, dy = squared_error(y, x)
        output = output_backward(dy)
        gradients = {"output": output.params, "rnn": rnn_backward(output.x).params}
        return loss, gradients, None, x.shape[1]


def assert_same_run(ours, alone, comm):
    assert_close(ours.model.state_dict(), alone.model.state_dict(), 1e-10)
    assert_close(ours.history.losses, alone.history.losses, 1e-12)
    for epoch, wanted in zip(ours.history.epochs, alone.history.epochs, strict=True):
        assert epoch.valid_loss == pytest.approx(wanted.valid_loss, 1e-10)
    assert_same_bits(ours.model.state_dict(), comm.bcast(ours.model.state_dict()))


@pytest.mark.parametrize("optimizer", [AdamW, SGD])
def test_uneven_shards_match_the_joined_batches(comm, optimizer):
    # Rank r has r + 1 rows in a batch, and r + 3 batches.
    shards = [
        [normal(6, rank + 1, 2, seed=10 * rank + index) for index in range(rank + 3)]
        for rank in range(comm.size)
    ]
    joined = [
        np.concatenate([shard[index] for shard in shards if index < len(shard)], 1)
        for index in range(len(shards[-1]))
    ]

    def trained(model, batches, **options):
        update = optimizer(0.05, weight_decay=0.1, clip_norm=0.5)
        history = fit(model, model.train_step, batches, update, epochs=3, shuffle=True, **options)
        return model.state_dict(), history.losses

    ours = trained(
        Regression(comm.rank), shards[comm.rank], **QUIET | {"seed": comm.rank}, comm=comm
    )
    assert_close(ours, trained(Regression(), joined, **QUIET), 1e-10)
    assert_same_bits(ours, comm.bcast(ours))
    assert_same_bits(ours[0]["frozen.weight"], Regression().frozen.state_dict()["weight"])


def test_a_nan_on_one_rank_skips_the_step_on_all(comm):
    batches, model = [normal(6, 2, 2, seed=seed) for seed in range(3)], Regression()
    batches[1][0] = np.nan if comm.rank == 1 else 0
    with pytest.warns(RuntimeWarning, match="step 2 was skipped"):
        history = fit(model, model.train_step, batches, SGD(0.1), **QUIET, comm=comm)
    assert np.isnan(history.losses).tolist() == [False, True, False]


def test_ranks_draw_their_own_masks_and_stop_together(comm):
    draws, model = [], Regression()

    def step(x, state, rng):
        draws.append(rng.random())
        return model.train_step(x, state, rng)

    options = {"validate": lambda: comm.rank, "callbacks": [lambda _: comm.rank == 1], "epochs": 5}
    history = fit(model, step, [normal(6, 2, 2)], SGD(0.1), **options, **QUIET, comm=comm)
    assert [epoch.valid_loss for epoch in history.epochs] == [(comm.size - 1) / 2]
    assert len(set(comm.allreduce(draws))) == comm.size


def test_a_checkpoint_resumes_each_ranks_state(comm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # each rank's own
    batches = [(x, x) for x in normal(5, 4, comm.rank + 1, 1, seed=comm.rank)]

    def trained(step_of=lambda step: step, **options):
        model, options = Echo(), {"epochs": 2, "comm": comm, **QUIET} | options
        fit(model, step_of(model.train_step), batches, AdamW(0.05), **options)
        return model.state_dict()

    with pytest.raises(KeyboardInterrupt):
        trained(lambda step: interrupt_at(7, step), checkpoint="run", checkpoint_seconds=0)
    assert Path("run").exists() == (comm.rank == 0)
    with pytest.raises(FileExistsError):
        trained(checkpoint="run")
    if comm.rank == 0:
        with pytest.raises(ValueError, match=f"ranks was {comm.size}, not 1"):
            trained(checkpoint="run", resume=True, comm=None)
    assert_same_bits(trained(checkpoint="run", resume=True), trained())


def test_a_mistake_on_one_rank_raises_on_all(comm):
    model, batches = Regression(), [normal(6, 2, 2)]
    for options, message in (
        ({"epochs": 1 + comm.rank}, "epochs must be the same .* rank 0 has 1 and rank 1 has 2"),
        ({"checkpoint": None if comm.rank else "run"}, "whether checkpoint is given must be"),
        ({"epochs": 1 - comm.rank}, "epochs must be at least 1"),
    ):
        with pytest.raises(ValueError, match=message):
            fit(model, model.train_step, batches, SGD(0.1), **options, comm=comm)
    with pytest.raises(ValueError, match="the model's weight_ih_l0 must be the same"):
        fit(rf.GRU(2, 3 + comm.rank), model.train_step, batches, SGD(0.1), comm=comm)
    with pytest.raises(ValueError, match="batch_size must be at least"):
        rf.lm.train("abc" * 99, batch_size=1, comm=comm)
    with pytest.raises(TypeError, match="comm must be an mpi4py communicator"):
        rf.lm.train("abc" * 99, comm=True)


def test_updates_that_differ_between_ranks_raise_on_all(comm):
    model, batches = Regression(), [normal(6, 2, 2)] * (10 + 10 * comm.rank)
    for optimizer, message in (
        (AdamW(one_cycle(0.05, len(batches))), "learning rates range .* at step 2"),
        (SGD(0.1, momentum=0.1 * comm.rank), "momentum must be the same"),
        ((AdamW if comm.rank else SGD)(0.1), "the optimiser must be the same"),
    ):
        with pytest.raises(ValueError, match=message):
            fit(model, model.train_step, batches, optimizer, **QUIET, comm=comm)
    with pytest.raises(ValueError, match=r"holdout must be the same .* rank 0 has none"):
        rf.lm.train("abc" * 999, **({"holdout": 0} if comm.rank else {}), comm=comm)
    with pytest.raises(ValueError, match="batch_size must be the same"):
        rf.speech.train([normal(20, 4)] * 2, labels=[0, 1], batch_size=4 + comm.rank, comm=comm)


def test_validation_is_weighed_by_its_counts(comm):
    model, batches = Regression(), [normal(6, 2, 2)]
    for first, others, mean in (((1, 3), (5, 1), 2), ((np.nan, 0), (5, 1), 5)):
        result = (first, others, (0, 0))[min(comm.rank, 2)]
        options = {"validate": lambda result=result: result, "comm": comm, **QUIET}
        history = fit(model, model.train_step, batches, SGD(0.1), **options)
        assert history.epochs[0].valid_loss == mean


def test_a_step_that_counts_nothing_changes_nothing(comm):
    model, nothing = Regression(), (np.nan, {}, None, 0)
    history = fit(model, lambda *_: nothing, range(30), SGD(0.1, clip_norm=1), **QUIET, comm=comm)
    assert history.losses.tolist() == [0] * 30
    assert_same_bits(model.state_dict(), Regression().state_dict())


def test_weights_that_a_callback_loads_on_the_first_rank_reach_all(comm):
    model, loaded = Regression(), Regression(seed=5).state_dict()
    options = {"callbacks": [] if comm.rank else [lambda _: model.load_state_dict(loaded)], **QUIET}
    fit(model, model.train_step, [normal(6, 2, 2)], SGD(0.1), **options, comm=comm)
    assert_same_bits(model.state_dict(), loaded)


def test_ranks_share_the_hosts_cores_unless_told_otherwise(comm, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before, seen, model = rf.get_num_threads(), [], Regression()
    assert comm.allgather(os.sched_getaffinity(0)).count(os.sched_getaffinity(0)) == comm.size
    options = {"callbacks": [lambda _: seen.append(rf.get_num_threads())], "comm": comm, **QUIET}
    for chosen in (None, 3):
        rf.set_num_threads(chosen)
        fit(model, model.train_step, [normal(6, 2, 2)], SGD(0.1), **options)
        seen.append(rf.get_num_threads())
    assert seen == [max(before // comm.size, 1), before, 3, 3]


def lines_of(count, seed):
    words = np.random.default_rng(seed).zipf(1.5, (count, 9))
    return [" ".join(f"w{word}" for word in line) + "\n" for line in words]


@pytest.mark.parametrize("unit", ["char", "word"])
@pytest.mark.parametrize("has_valid", [False, True])
def test_a_language_model_matches_one_process(comm, unit, has_valid):
    text, valid = lines_of(300, 0), lines_of(1400, 1)
    options = EXACT | {"unit": unit, "batch_size": 5, "max_vocabulary": 40, "holdout": 0.3}
    alone = rf.lm.train("".join(text), valid="".join(valid) if has_valid else None, **options)
    own_valid = "".join(valid) * (comm.rank == 1) if has_valid else None
    ours = rf.lm.train("".join(text[uneven(300, comm)]), valid=own_valid, **options, comm=comm)
    assert_same_run(ours, alone, comm)
    assert ours.model.tokens == alone.model.tokens
    assert (ours.score.tokens, ours.score.unknown) == (alone.score.tokens, alone.score.unknown)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("ending", ["", "\r\n", "\r\n" * 40_000], ids=len)
def test_the_ranks_parts_of_a_file_are_the_file(comm, tmp_path, encoding, ending):
    path = tmp_path / "text"
    path.write_bytes(("\r\n".join(f"中文 {n}" for n in range(9000)) + ending).encode(encoding))
    args = build_parser().parse_args(["lm", "train", str(path), "-o", "m", "--encoding", encoding])
    parts = comm.allgather(TrainingRun(args, False, Ranks(comm)).read_text(str(path)))
    assert "".join(parts) == read_text(str(path), ReadOptions(encoding=encoding))
    assert len(ending) > 2 or max(map(len, parts)) < 0.7 * sum(map(len, parts))


@pytest.mark.parametrize("argument", ["texts", "labels", "alignments"])
@pytest.mark.parametrize("has_valid", [False, True])
def test_an_acoustic_model_matches_one_process(comm, argument, has_valid):
    audio = [3 + normal(20 + 7 * row % 11, 4, seed=row) for row in range(21)]
    targets = {
        "texts": ["ab ba"[: 1 + row % 5] for row in range(21)],
        "labels": [row // 8 for row in range(21)],
        "alignments": [np.arange(len(frames)) % 3 for frames in audio],
    }[argument]
    options = EXACT | {"time_masks": 0, "frequency_masks": 0, "stretch": 0, "num_layers": 1}
    options |= {"batch_size": 5, "holdout": 0.2}  # so the last batch has one row

    def trained(rows, valid_rows, comm):
        valid = (audio[:9][valid_rows], targets[:9][valid_rows]) if has_valid else None
        return rf.speech.train(
            audio[rows], **{argument: targets[rows]}, valid=valid, **options, comm=comm
        )

    ours, alone = (
        trained(uneven(21, comm), uneven(9, comm), comm),
        trained(slice(None), slice(None), None),
    )
    assert_same_run(ours, alone, comm)
    assert ours.score == pytest.approx(alone.score)


def test_every_ranks_unreadable_audio_is_listed(comm):
    audio = [normal(20, 4), f"missing{comm.rank}.wav"]
    with pytest.raises(ValueError, match=r"(?s)item 1: missing0.*item 3: missing1"):
        rf.speech.train(audio, labels=[0, 1], **QUIET, comm=comm)
