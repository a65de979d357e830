import pytest

import rnnfast as rf
from rnnfast.training import SGD, fit
from support import assert_same_bits
from toy_task import BATCHES, Echo, interrupt_at, train


def assert_resumes_as_unbroken(path):
    # Other first weights and no seed: the checkpoint must supply both.
    resumed, unbroken = Echo(seed=5), Echo()
    options = {"checkpoint": path, "resume": True, "seed": None}
    history = train(resumed, shuffle=True, validate=resumed.validate, **options)
    expected = train(unbroken, shuffle=True, validate=unbroken.validate)
    assert_same_bits(resumed.state_dict(), unbroken.state_dict())
    assert_same_bits(history.losses, expected.losses)
    assert [e.valid_loss for e in history.epochs] == [e.valid_loss for e in expected.epochs]


@pytest.mark.parametrize(
    ("part", "call"),
    [("train_step", 0), ("train_step", 6), ("train_step", 9), ("validate", 1), ("callback", 2)],
)
def test_resuming_after_ctrl_c(tmp_path, part, call):
    model = Echo()
    parts = {"train_step": model.train_step, "validate": model.validate, "callback": id}
    parts[part] = interrupt_at(call, parts[part])
    callbacks = [parts.pop("callback")]
    with pytest.raises(KeyboardInterrupt):
        train(model, **parts, callbacks=callbacks, shuffle=True, checkpoint=tmp_path / "run")
    assert_resumes_as_unbroken(tmp_path / "run")


def test_ctrl_c_halfway_through_an_update(tmp_path):
    model = Echo()
    model.__class__ = type("Interrupted", (Echo,), {"_replace": interrupt_at(8, Echo._replace)})
    with pytest.raises(KeyboardInterrupt):
        train(model, shuffle=True, validate=model.validate, checkpoint=tmp_path / "run")
    assert_resumes_as_unbroken(tmp_path / "run")


def test_a_crash_loses_only_the_steps_since_the_last_checkpoint(tmp_path):
    model, steps = Echo(), []

    def step(*arguments):
        steps.append(None)
        if len(steps) == 10:
            raise RuntimeError
        return model.train_step(*arguments)

    options = {"shuffle": True, "validate": model.validate, "checkpoint": tmp_path / "run"}
    with pytest.raises(RuntimeError):
        train(model, step, checkpoint_seconds=0, **options)
    train(model, step, resume=True, **options)
    assert len(steps) == 18 + 1


def test_the_best_weights_survive_a_resume(tmp_path):
    model = Echo()
    train(model, validate=iter([2, 1, 3]).__next__, checkpoint=tmp_path / "run")
    resumed = Echo(seed=5)
    assert train(resumed, checkpoint=tmp_path / "run", resume=True).best_epoch == 2
    assert_same_bits(resumed.state_dict(), model.state_dict())


def test_another_run_is_refused_and_nothing_changes(tmp_path):
    path = tmp_path / "run"
    train(Echo(), checkpoint=path, settings={"window": (8, 9)})
    saved = path.read_bytes()
    model = Echo(seed=5)
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"window was \[8, 9\], not 7"):
        train(model, checkpoint=path, resume=True, settings={"window": 7})
    with pytest.raises(ValueError, match="optimizer was 'AdamW', not 'SGD'"):
        fit(model, model.train_step, BATCHES, SGD(1), checkpoint=path, resume=True)
    assert_same_bits(model.state_dict(), before)
    model.rnn = rf.LSTM(1, 7, 2)
    with pytest.raises(ValueError, match=r"\(24, 1\), but must be F32 \(28, 1\)"):
        train(model, checkpoint=path, resume=True, settings={"window": (8, 9)})
    assert path.read_bytes() == saved


def test_a_model_file_is_not_a_checkpoint(tmp_path):
    rf.save(rf.GRU(1, 1), tmp_path / "model")
    with pytest.raises(ValueError, match="is a saved GRU, not a checkpoint"):
        train(Echo(), checkpoint=tmp_path / "model", resume=True)


def test_a_new_run_overwrites_no_file(tmp_path):
    path = tmp_path / "model"
    rf.save(rf.GRU(1, 1), path)
    with pytest.raises(FileExistsError, match="resume=True"):
        train(Echo(), checkpoint=path)
    assert isinstance(rf.load(path), rf.GRU)
