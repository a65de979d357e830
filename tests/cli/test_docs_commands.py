"""The docs' command lines run as they are written, on tiny files of the names that they use."""

import argparse
import glob
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile

from mpi_support import on_two_ranks
from rnnfast._cli._main import build_parser
from rnnfast.training._run import Run
from support import PAGES, examples_of, normal

pytestmark = pytest.mark.filterwarnings("default::UserWarning")
TOPICS = {
    "体育": ["足球", "比赛", "冠军", "球队", "教练"],
    "财经": ["港股", "回调", "银行", "基金", "利率"],
}
# Added to a command, to keep it short.
BRIEFLY = {
    "lm train": "--epochs 1",
    "speech train": "--epochs 1",
    "bench": "--seconds 0 --steps 3 --batch-size 2 --input-size 4 --hidden-size 8",
}


def commands_of(page):
    script = "".join(examples_of(page, "sh")).replace("\\\n", "")
    return re.findall(r"^(mpiexec -n 2 )?rnnfast ([^#\n]+)", script, re.MULTILINE)


def write(path, content, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content, encoding)


@pytest.fixture
def files(shell):
    for name in ("book", "other", "train", "valid", "test"):
        write(f"{name}.txt", "It was a dark night, and the wind was up.\n" * 20)
    rng = np.random.default_rng(0)
    rows = [("，".join(rng.choice(TOPICS[topic], 6)), topic) for topic in [*TOPICS] * 12]
    for index, (text, topic) in enumerate(rows):
        split = "train" if index < 16 else "test"
        write(f"corpus/{split}/{topic}/{index}.txt", text, "gb18030")
    write("new/document.txt", rows[0][0])
    for name in ("news", "archive"):
        write(f"{name}.csv", "text,label\n" + "".join(f"{text},{topic}\n" for text, topic in rows))
    soundfile.write("new/clip.wav", 0.1 * normal(4000), 8000)
    for name in ("clips", "train", "test"):
        write(f"{name}.csv", "path,text\n" + "new/clip.wav,GO ON\n" * 4)
    table = rng.integers(18, 70, (30, 3))
    write("customers.csv", "id,age,income\n" + "".join(f"{a},{b},{c}\n" for a, b, c in table))
    np.save("vectors.npy", rng.normal(size=(60, 4)))
    write("lexicon.txt", "GO\nON\n")


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    """`demo` and `add` have no flag that shortens them."""
    monkeypatch.setattr("rnnfast._cli._demo_training.BUDGET_FLOP", 1e10)
    monkeypatch.setattr("rnnfast._cli.demo._TIMING_SECONDS", 0.01)
    monkeypatch.setattr("rnnfast._cli._adder.STEPS", 5)


def leave_a_checkpoint(shell, words):
    """Interrupt a run of the model that the command `words` resumes."""

    def stop(*_):
        raise KeyboardInterrupt

    data = {"lm": "book.txt", "speech": "clips.csv"}[words[0]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "run_callbacks", stop)
        command = shlex.join(word for word in words if word != "--resume")
        assert shell.run(command if data in words else f"{command} {data}")[0] == 130


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order(page, shell, files):
    for launcher, command in commands_of(page):
        flags = next((flags for start, flags in BRIEFLY.items() if command.startswith(start)), "")
        words = shlex.split(f"{command} {flags}")
        words = [name for word in words for name in glob.glob(word) or [word]]  # noqa: PTH207
        if "--resume" in words:
            leave_a_checkpoint(shell, words)
        if launcher:
            done = on_two_ranks("-m", "rnnfast", *words)
            status, err = done.returncode, done.stderr
        else:
            status, _, err = shell.run(shlex.join(words))
        assert status == 0, f"{command}\n{err}"


def test_help_describes_every_flag():
    """The pages leave the flags to --help."""

    def check(parser):
        parser.format_help()
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for command in action.choices.values():
                    check(command)
            else:
                assert action.help and not action.help.startswith("("), (parser.prog, action.dest)

    check(build_parser())
