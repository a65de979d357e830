"""--resume, with the arguments that a checkpoint remembers."""

import shutil
from pathlib import Path

import pytest

import rnnfast as rf
from rnnfast.training._run import Run
from saved_files import SAVED, TEXT

# The saved checkpoints are from this run.
LM_RUN = {"hidden_size": 3, "embedding_size": 2, "window": 8, "batch_size": 2, "epochs": 2}
LM_RUN |= {"num_layers": 1, "lr": 0.01, "dropout": 0.1, "seed": 0, "progress": False}
RESUME = "lm train --resume --quiet -o"


@pytest.fixture
def interrupt(shell, monkeypatch):
    """Runs a command for one epoch."""

    def stop(*_):
        raise KeyboardInterrupt

    def run(command):
        with monkeypatch.context() as patch:
            patch.setattr(Run, "run_callbacks", stop)
            assert shell.run(command)[0] == 130

    return run


def same(first, second):
    return Path(first).read_bytes() == Path(second).read_bytes()


def test_a_moved_run_resumes_from_another_folder_with_no_flags(shell, model, interrupt):
    Path("old/out").mkdir(parents=True)
    Path("old/text.txt").write_text(shell.text + "新\n", "gb18030")
    rf.save(rf.with_precision(rf.load("model"), "int8"), "old/base")
    command = f"{shell.train} old/text.txt --valid old/text.txt --pretrained old/base"
    command += " --encoding gb18030 --zoneout 0.1 --dropout 0 -o"
    shell.output(f"{command} unbroken")
    interrupt(f"{command} old/out/run")
    Path("old").rename("new")
    interrupt(f"{RESUME} new/out/run")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("new/out")
        shell.output(f"{RESUME} run")
    assert same("new/out/run", "unbroken")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--epochs 3", "--epochs was 2, not 3"),
        ("--cell gru", "--cell was 'LSTM', not 'GRU'"),
        ("--num-layers 1", "--num-layers was 2, not 1"),
        ("--tied", "tied was False, not True"),
        ("--lr 0.5", "--lr was 0.006, not 0.5"),
        ("--encoding utf-8", "--encoding was 'latin-1', not 'utf-8'"),
        ("--plot text.txt", "text.txt is both the plot and the text"),
        ("other.txt", "the text's hash was"),
    ],
)
def test_a_conflict_is_named(shell, interrupt, flags, message):
    Path("other.txt").write_text(shell.text[::-1], "utf-8")
    interrupt(f"{shell.train} text.txt -o run --encoding latin-1")
    assert message in shell.error(f"{RESUME} run {flags}")


def test_an_input_may_be_renamed_and_a_default_spelt_out(shell, model, interrupt):
    interrupt(f"{shell.train} text.txt -o run")
    Path("text.txt").rename("moved.txt")
    assert "text.txt: No such file" in shell.error(f"{RESUME} run")
    shell.output(f"{RESUME} run moved.txt --num-layers 2 --checkpoint-seconds 5")
    assert same("run", "model")


def test_without_a_checkpoint_the_input_is_required(shell):
    assert "TEXT is required, except with --resume" in shell.error("lm train -o run")
    assert "TEXT is required, as run.checkpoint does not exist" in shell.error(f"{RESUME} run")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_earlier_releases_checkpoint_resumes_with_its_flags(shell, version):
    for name in ("run.checkpoint", "python"):
        shutil.copy(SAVED / version / "Checkpoint-lm.safetensors", name)
    Path("text.txt").write_text(TEXT, "utf-8")
    assert "run.checkpoint does not record it" in shell.error(f"{RESUME} run")
    flags = [f"--{name.replace('_', '-')} {value}" for name, value in LM_RUN.items()]
    shell.output(f"{RESUME} run text.txt {' '.join(f for f in flags if 'progress' not in f)}")
    rf.save(rf.lm.train(TEXT, checkpoint="python", resume=True, **LM_RUN).model, "expected")
    assert same("run", "expected")
