"""What only a real process shows: signals, pipes and the terminal's encoding."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rnnfast as rf

RNNFAST = [sys.executable, "-m", "rnnfast"]


def stop_part_way(command, signal_number):
    """Signal a run once it has written a checkpoint, and return its status and stderr."""
    with subprocess.Popen(
        [*RNNFAST, *shlex.split(command), "--checkpoint-seconds", "0.02"],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with SIGINT ignored, and they would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            deadline = time.monotonic() + 60
            while not Path("model.checkpoint").exists():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.002)
            process.send_signal(signal_number)
            _, err = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, err


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_run_resumes_to_the_same_bits(shell, signal_number):
    Path("text.txt").write_text(shell.text * 25, "utf-8")
    Path("model").write_text("an earlier model")
    command = f"{shell.train} text.txt --embedding-dropout 0.1 --zoneout 0.1 -o"
    status, err = stop_part_way(f"{command} model", signal_number)
    if signal_number == signal.SIGINT:
        advice = "run the same command with --resume to go on from model.checkpoint"
        assert (status, err) == (130, f"rnnfast: interrupted: {advice}\n")
    else:
        assert status == -signal.SIGKILL
    assert Path("model").read_text() == "an earlier model"
    assert shell.json("lm eval model.checkpoint text.txt")["bits_per_token"] < 5
    assert "epochs was 2, not 3" in shell.run(f"{command} model --resume --epochs 3")[2]

    shell.output(f"{command} model --resume")
    shell.output(f"{command} unbroken")
    files = shell.files()
    assert set(files) == {"text.txt", "model", "unbroken"}
    assert files["model"] == files["unbroken"]


@pytest.mark.parametrize("command", ["info", "lm sample model --length 9000"])
def test_a_closed_pipe_is_quiet(model, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*RNNFAST, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_terminal_gets_escapes(shell):
    rf.save(rf.lm.LanguageModel("中", hidden_size=4, seed=0), "model")
    done = subprocess.run(
        [*RNNFAST, "lm", "sample", "model", "--seed", "0"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u4e2d" in done.stdout
