"""SIGTERM saves a run, and an interrupted call changes nothing."""

import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import rnnfast as rf
from rnnfast.training import _progress
from support import run_python
from toy_task import Echo, train

pytestmark = pytest.mark.unsanitized
# This sends the signal from inside the third step.
TERMINATING = """
import os, signal, sys
import rnnfast as rf
from rnnfast._cli import main

steps, step = [], rf.training.AdamW.step
def terminating(*arguments):
    steps.append(None)
    if len(steps) == 3:
        os.kill(os.getpid(), signal.SIGTERM)
    return step(*arguments)
rf.training.AdamW.step = terminating
text = "a cat sat on the mat\\n" * 50
options = dict(hidden_size=4, window=8, batch_size=2, epochs=1, seed=0, progress=False)
"""


def terminated(code, folder):
    command = [sys.executable, "-c", TERMINATING + textwrap.dedent(code)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.posix
def test_a_terminated_command_resumes_to_the_same_bits(tmp_path):
    code = """
        open("text", "w").write(text)
        command = "lm train text --hidden-size 4 --window 8 --batch-size 2 --epochs 1 --seed 0 -o"
        for more in ("first", "first --resume", "second"):
            print(main([*command.split(), *more.split(), "--json", "--quiet"]), file=sys.stderr)
    """
    notice, *statuses = terminated(code, tmp_path).stderr.splitlines()
    assert ("--resume" in notice, statuses) == (True, ["143", "0", "0"])
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.posix
def test_a_terminated_program_saves_and_then_ends(tmp_path):
    result = terminated("rf.lm.train(text, checkpoint='run', **options)", tmp_path)
    assert (result.returncode, result.stderr) == (-signal.SIGTERM, "")
    assert isinstance(rf.load(tmp_path / "run"), rf.lm.LanguageModel)


@pytest.mark.posix
def test_a_programs_own_handler_is_kept(tmp_path):
    code = """
        signal.signal(signal.SIGTERM, lambda *_: print("mine"))
        print(len(rf.lm.train(text, checkpoint="run", **options).history.epochs))
    """
    assert terminated(code, tmp_path).stdout.split() == ["mine", "1"]


@pytest.mark.parametrize("call", ["step(x[0])", "run(x)", "run(x[:, :1], rows=[1])"])
@pytest.mark.posix
def test_an_interrupted_stream_call_leaves_the_state(call):
    code = f"""
        import signal, traceback, numpy as np, rnnfast as rf

        stream, x = rf.LSTM(3, 40, seed=0).stream(2), np.ones((9, 2, 3), "f")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        inside = changed = 0
        while inside < 200:
            try:
                signal.setitimer(signal.ITIMER_REAL, np.random.uniform(1e-5, 1e-4))
                while True:
                    stream.reset()
                    stream.{call}
            except KeyboardInterrupt as error:
                frames = traceback.extract_tb(error.__traceback__)
                if any(frame.name in ("step", "run") for frame in frames):
                    inside += 1
                    changed += np.any(stream.state)
        print(changed)
    """
    assert run_python(code) == "0"


def test_a_log_gets_a_line_for_each_epoch_and_each_minute(capsys, monkeypatch):
    history = train(Echo(seed=0), epochs=2, progress=True)
    lines, steps = capsys.readouterr().err.split("\n")[:-1], history.epochs[0].steps
    assert [line.partition(" in ")[0] for line in lines] == [
        f"epoch {number}/2: {steps}/{steps} steps" for number in (1, 2)
    ]
    assert "\r" not in "".join(lines) and lines[1].endswith(
        f"{np.mean(history.losses[steps:]):.4f}"
    )
    monkeypatch.setattr(_progress, "_LOG_SECONDS", 0)
    train(Echo(seed=0), epochs=1, progress=True)
    assert capsys.readouterr().err.count("\n") == steps + 1


@pytest.mark.posix
def test_a_forked_worker_ends_at_sigterm_as_usual(tmp_path):
    code = """
        steps += [None] * 3
        def fork(epoch):
            if (child := os.fork()) == 0:
                os._exit(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        rf.lm.train(text, checkpoint="run", callbacks=[fork], **options)
    """
    assert terminated(code, tmp_path).stdout == "0\n"
