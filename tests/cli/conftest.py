import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from rnnfast._cli import main
from support import without_overrides

TEXT = "the quick brown fox\n\njumps over 中文的 dogs\n" * 40
QUICK = "--hidden-size 16 --window 16 --batch-size 4 --epochs 2 --seed 0 --quiet"


@dataclass
class Shell:
    """Runs commands in this process, in a folder that holds text.txt."""

    capsys: pytest.CaptureFixture
    text: str = TEXT
    train: str = f"lm train {QUICK}"

    def run(self, command):
        status = main(shlex.split(command))
        return status, *self.capsys.readouterr()

    def output(self, command):
        status, out, err = self.run(command)
        assert (status, without_overrides(err)) == (0, "")
        return out

    def json(self, command):
        return json.loads(self.output(f"{command} --json"))

    def error(self, command):
        """The one line of a command that must fail, and change no file."""
        before = self.files()
        status, out, err = self.run(command)
        err = without_overrides(err)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        assert self.files() == before
        return err

    @staticmethod
    def files():
        return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # `bench` warns of these.
        monkeypatch.delenv(name, raising=False)
    Path("text.txt").write_text(TEXT, "utf-8")
    return Shell(capsys)


@pytest.fixture
def model(shell):
    """Trains the file `model`, and gives the command's result."""
    return shell.json(f"{shell.train} text.txt -o model")
