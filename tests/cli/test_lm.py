import math
import re
import sys
from pathlib import Path

import pytest

import rnnfast as rf
from rnnfast._cli import _plot


def test_train_eval_and_sample_agree_with_the_library(shell):
    trained = shell.json(f"{shell.train} text.txt -o model --valid text.txt")
    assert set(shell.files()) == {"text.txt", "model"}
    model = rf.load("model")
    scored, score = shell.json("lm eval model text.txt"), model.evaluate(shell.text)
    for key in ("bits_per_token", "perplexity", "tokens", "unknown"):
        assert trained[key] == scored[key] == getattr(score, key)
    assert f"{score.bits_per_token:.4f}" in shell.output("lm eval model text.txt")
    sample = model.sample("中文", length=30, temperature=0.5, seed=3)
    command = "lm sample model --prompt 中文 --length 30 --temperature 0.5 --seed 3"
    assert shell.output(command) == sample + "\n"
    assert shell.json(command)["sample"] == sample


@pytest.mark.parametrize("flag", ["--top-k 1", "--top-p 0.001"])
def test_the_narrowest_cut_takes_the_likeliest_token(shell, model, flag):
    command = "lm sample model --length 30"
    assert shell.output(f"{command} {flag}") == shell.output(f"{command} --temperature 0")


def test_a_pretrained_model_is_trained_further(shell, model):
    command, before = "lm train text.txt --pretrained model --quiet -o", Path("model").read_bytes()
    tuned = shell.json(f"{command} tuned --window 16 --epochs 1")
    assert tuned["bits_per_token"] < model["bits_per_token"]
    assert (tuned["parameters"], Path("model").read_bytes()) == (model["parameters"], before)
    assert "--hidden-size does not apply" in shell.error(f"{command} tuned --hidden-size 8")
    assert "both the model and the pretrained model" in shell.error(f"{command} model")


def test_progress_goes_to_stderr(shell):
    status, out, err = shell.run("lm train text.txt -o model --hidden-size 8 --epochs 2")
    assert status == 0
    assert "epoch 2/2" in err
    assert "bits per character" in out and "epoch 2/2" not in out
    bits = re.search(r"bits per character +(\S+)", out)[1]
    assert re.search(rf"bits per character \S+, validation {bits}\n", err)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--cell rnn --order 2 --nonlinearity relu", {"order": 2, "nonlinearity": "relu"}),
        ("--cell gru --reset-before --layer-norm", {"reset_after": False, "layer_norm": True}),
        ("--proj-size 8 --peephole --tied", {"proj_size": 8, "peephole": True, "input_size": 8}),
        ("--forget-bias 1 --init orthogonal", {"forget_bias": 1, "init": "orthogonal"}),
        ("--cell highway-lstm --highway-dropout 0.1", {"highway_dropout": 0.1}),
        ("--cell ResidualLSTM --zoneout 0.1 --num-layers 3", {"zoneout": 0.1, "num_layers": 3}),
        ("--cell rhn --depth 3 --uncoupled", {"depth": 3, "coupled": False}),
        ("--cell slstm --heads 2 --forget-bias 2", {"heads": 2, "forget_bias": 2}),
        ("--cell cfc --backbone-size 24", {"backbone_size": 24}),
        ("--cell min-gru --skip residual", {"skip": "residual"}),
        ("--skip highway --skip-uncoupled", {"skip": "highway", "skip_coupled": False}),
        ("--input-dropout 0.1 --dropout 0", {"input_dropout": 0.1, "dropout": 0}),
        ("--recurrent-dropout 0.1 --embedding-dropout 0.1", {"recurrent_dropout": 0.1}),
        ("--weight-dropout 0.1 --output-dropout 0.1", {"weight_dropout": 0.1}),
    ],
)
def test_flags_reach_the_layer_and_it_trains(shell, flags, options):
    result = shell.json(f"{shell.train} text.txt -o model --lr 0.03 --epochs 5 {flags}")
    assert result["bits_per_token"] < 3  # letter frequencies alone give 4.5
    layer = rf.load("model").rnn
    assert {name: getattr(layer, name) for name in options} == options


@pytest.mark.filterwarnings("default::UserWarning")
def test_unseen_tokens_are_reported(shell, model):
    Path("other.txt").write_text("the ДА\n", "utf-8")
    assert "7 (2 not in the vocabulary)" in shell.output("lm eval model other.txt")
    status, out, err = shell.run("lm sample model --prompt ДА")
    assert (status, out[:2], err.count("\n")) == (0, "ДА", 1)
    assert err.startswith("rnnfast: warning: the vocabulary lacks 2 of")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--depth 2", "--depth does not apply to LSTM, only to RHN"),
        ("--cell rhn --reset-before", "--reset-before does not apply to RHN, only to GRU"),
        ("--cell gru --proj-size 4", "only to LSTM, HighwayLSTM, ResidualLSTM"),
        ("--cell sru --heads 2", "--heads does not apply to SRU, only to SLSTM"),
        ("--cell slstm --heads 3", "must divide"),
        ("--hidden-size 0", "--hidden-size must be at least 1"),
        ("--dropout 10", "--dropout must be from 0 to 1"),
        ("--tied --embedding-size 5", "--embedding-size must be 16"),
        ("--window 5000", "text.txt: the text is too short"),
        ("--valid absent.txt", "absent.txt: No such file"),
        ("--resume", "no run to resume"),
        ("-o text.txt", "text.txt is both the model and the text"),
        ("--valid model", "model is both the model and the validation text"),
        ("-o m.png --plot ./m.png", "is both the plot and the model"),
        ("-o absent/model", "the folder absent does not exist"),
        ("--skip-uncoupled", "--skip-uncoupled does not apply without a highway skip"),
        ("-o absent/", "must be a file's name"),
        ("-o .", "is a folder"),
        ("--plot absent/curve.png", "the folder absent does not exist"),
        ("--plot curve.txt", "--plot must end in .png"),
    ],
)
def test_a_mistake_is_found_before_training(shell, monkeypatch, flags, message):
    monkeypatch.setattr("rnnfast.lm._training.fit", lambda *_, **__: pytest.fail("it trained"))
    Path("model").write_text("an earlier model")
    assert message in shell.error(f"{shell.train} text.txt -o model {flags}")


@pytest.mark.posix
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o link.txt", "link.txt is both the model and the text"),
        ("-o dangling", "absent does not exist"),
        ("-o loop", "loop: Too many levels"),
        ("--valid loop", "loop: Too many levels"),
    ],
)
def test_a_bad_link_is_found_before_training(shell, monkeypatch, flags, message):
    monkeypatch.setattr("rnnfast.lm._training.fit", lambda *_, **__: pytest.fail("it trained"))
    Path("link.txt").hardlink_to("text.txt")
    Path("dangling").symlink_to("absent/model")
    Path("loop").symlink_to("loop")
    assert message in shell.error(f"{shell.train} text.txt -o model {flags}")


@pytest.mark.filterwarnings("default::RuntimeWarning")
def test_a_run_that_diverges_leaves_the_earlier_model(shell, model):
    before = Path("model").read_bytes()
    flags = "--cell rnn --nonlinearity relu --optimizer sgd --lr 1e30"
    status, out, err = shell.run(f"{shell.train} text.txt -o model {flags}")
    assert (status, out, Path("model").read_bytes()) == (2, "", before)
    assert [line.split(":")[1] for line in err.splitlines()] == [" warning", " error"]
    assert "lower the learning rate" in err


def test_a_model_too_large_for_memory_is_one_line(shell):
    assert "out of memory" in shell.error(f"{shell.train} text.txt -o model --hidden-size 4000000")


def test_a_fresh_run_spares_an_unfinished_one(shell):
    Path("model.checkpoint").write_text("hours of work")
    assert "add --resume, or delete it" in shell.error(f"{shell.train} text.txt -o model")


@pytest.mark.filterwarnings("default::UserWarning")
def test_resuming_before_the_first_checkpoint_starts_again(shell, model):
    status, _, err = shell.run(f"{shell.train} text.txt -o other --resume")
    assert status == 0 and "starting from the beginning" in err
    assert Path("other").read_bytes() == Path("model").read_bytes()


@pytest.mark.parametrize("command", ["lm eval {} text.txt", "lm sample {}"])
def test_bad_model_files_are_named(shell, model, command):
    rf.save(rf.GRU(2, 3), "layer")
    Path("cut").write_bytes(Path("model").read_bytes()[:-10])
    assert "layer holds a saved GRU, not a language model" in shell.error(command.format("layer"))
    assert "cut is cut short" in shell.error(command.format("cut"))
    assert "text.txt is cut short, damaged or not a" in shell.error(command.format("text.txt"))
    assert "absent: No such file" in shell.error(command.format("absent"))


@pytest.mark.parametrize(("suffix", "mark"), [("PNG", b"\x89PNG"), ("svg", b"<?xml")])
def test_the_plot_is_written_whatever_the_files_are_called(shell, suffix, mark):
    pytest.importorskip("matplotlib")
    Path("text.txt").rename("$_^$ 中.txt")
    shell.output(f"{shell.train} '$_^$ 中.txt' -o '$_^$' --plot '$_^$.{suffix}'")
    assert Path(f"$_^$.{suffix}").read_bytes().startswith(mark)


def test_the_plot_shows_bits_by_epoch(shell):
    pytest.importorskip("matplotlib")
    result = rf.lm.train(shell.text, hidden_size=8, window=8, epochs=2, seed=0, progress=False)
    training, validation = (
        _plot.learning_curve(result.history, result.model.rnn, "bits").axes[0].lines
    )
    assert training.get_ydata() == pytest.approx(result.history.losses / math.log(2))
    assert training.get_xdata()[-1] == validation.get_xdata()[-1] == 2
    assert min(validation.get_ydata()) == result.score.bits_per_token


def test_a_plot_without_matplotlib_names_the_extra(shell, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install 'rnnfast[plot]'" in shell.error(f"{shell.train} text.txt -o m --plot c.png")
