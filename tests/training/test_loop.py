import numpy as np
import pytest
from safetensors.numpy import load_file

from rnnfast.training import SGD, Linear, fit
from support import assert_same_bits
from toy_task import BATCHES, Echo, train


def test_a_composed_model_learns():
    model = Echo()
    history = train(model, epochs=40, validate=model.validate)
    assert history.epochs[0].train_loss > 0.5
    assert model.validate() < 0.25
    assert history.epochs[1].train_loss == pytest.approx(history.losses[6:12].mean())
    assert (history.epochs[-1].number, history.epochs[-1].steps) == (40, 240)


def test_state_is_carried_within_an_epoch_and_batches_are_shuffled():
    seen = []

    def step(batch, state, rng):
        seen.append((batch, None if state is None else state.item()))
        return 0.0, {}, np.array(batch)

    fit(Linear(1, 1), step, range(20), SGD(1), epochs=2, shuffle=True, seed=0, progress=False)
    orders = []
    for epoch in (seen[:20], seen[20:]):
        order, states = zip(*epoch, strict=True)
        assert sorted(order) == list(range(20))
        assert states == (None, *order[:-1])
        orders.append(order)
    assert orders[0] != orders[1]


@pytest.mark.parametrize(("keep_best", "kept"), [(True, 1), (False, 3)])
def test_early_stopping_and_the_best_model(keep_best, kept):
    model, weights = Echo(), []
    with pytest.warns(RuntimeWarning, match="epoch 3 has a validation loss of nan"):
        history = train(
            model,
            epochs=9,
            validate=iter([3, 1, np.nan, 2, 0]).__next__,
            patience=2,
            keep_best=keep_best,
            callbacks=[lambda _: weights.append(model.state_dict())],
        )
    assert (len(history.epochs), history.best_epoch) == (4, 2)
    assert_same_bits(model.state_dict(), weights[kept])


def test_a_callback_stops_the_run_only_with_true():
    callbacks = [lambda _: "written", lambda epoch: epoch.number == 2]
    assert len(train(Echo(), epochs=5, callbacks=callbacks).epochs) == 2
    assert len(train(Echo(), epochs=5, callbacks=iter(callbacks)).epochs) == 2


def test_progress_goes_to_stderr(capsys):
    model = Echo()
    train(model, progress=True, validate=model.validate)
    out, err = capsys.readouterr()
    assert out == ""
    assert "epoch 3/3" in err
    assert "validation" in err


def test_a_non_finite_step_is_skipped_and_reported(tmp_path):
    model = Echo()

    def step(batch, state, rng):
        x, targets = batch
        return model.train_step((x * np.nan if batch is BATCHES[4] else x, targets), state, rng)

    with pytest.warns(RuntimeWarning, match="step 5 was skipped"):
        history = train(model, step, epochs=1, checkpoint=tmp_path / "run")
    assert np.isnan(history.losses).tolist() == [False] * 4 + [True, False]
    assert all(np.isfinite(tensor).all() for tensor in load_file(tmp_path / "run").values())
    resumed = train(Echo(), epochs=1, checkpoint=tmp_path / "run", resume=True)
    assert_same_bits(resumed.losses, history.losses)


def test_a_run_that_has_diverged_ends():
    model = Echo()
    before = model.state_dict()
    with pytest.warns(RuntimeWarning), pytest.raises(FloatingPointError, match="20 steps in a row"):
        train(model, lambda *_: (np.inf, before, None), epochs=9)
    assert_same_bits(model.state_dict(), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"patience": 1}, "patience needs validate"),
        ({"resume": True}, "resume needs checkpoint"),
        ({"batches": []}, "batches is empty"),
        ({"batches": iter(BATCHES)}, "batches must have a length"),
        ({"batches": {"x": BATCHES}}, "indexed by position, got dict"),
        ({"callbacks": print}, "callbacks must be a list"),
        ({"shuffle": "no"}, "shuffle must be True or False"),
        ({"validate": lambda: {"loss": 0.5}}, "validate's result must be one number"),
        ({"validate": lambda: (0.5, None)}, "validate's count must be a number"),
        ({"train_step": lambda *_: (np.ones(2), {}, None)}, "loss must be one number"),
        ({"optimizer": "sgd"}, "optimizer must be"),
        ({"validate": BATCHES[:0]}, "take functions"),
        ({"train_step": lambda *_: (0.0, {})}, r"must return \(loss, gradients, state\)"),
        ({"train_step": lambda *_: (0.0, {}, "warm")}, "state must be None, arrays"),
        ({"checkpoint": "no/such/folder"}, "does not exist"),
    ],
)
def test_bad_arguments(options, message):
    model = Echo()
    arguments = {"train_step": model.train_step, "batches": BATCHES, "optimizer": SGD(0.1)}
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        fit(model, **arguments | options, progress=False)


def test_progress_shows_bits_on_request_and_the_history_keeps_nats(capsys):
    def run(**options):
        model, step = Linear(1, 1), lambda *_: (np.log(8), {}, None)
        return fit(model, step, [0], SGD(0.1), validate=lambda: np.log(4), **options).epochs[0]

    run()
    assert "loss 2.0794, validation 1.3863" in capsys.readouterr().err
    epoch = run(bits_per="word")
    assert "bits per word 3.0000, validation 2.0000" in capsys.readouterr().err
    assert (epoch.train_loss, epoch.valid_loss) == (np.log(8), np.log(4))
    with pytest.raises(TypeError, match="bits_per must be a noun"):
        run(bits_per=True)
