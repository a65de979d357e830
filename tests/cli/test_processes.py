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
from c_library import CModel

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


@pytest.mark.posix
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_resumes_to_the_same_bits(shell, name):
    signal_number = signal.Signals[name]
    Path("text.txt").write_text(shell.text * 25, "utf-8")
    Path("model").write_text("an earlier model")
    command = f"{shell.train} text.txt --embedding-dropout 0.1 --zoneout 0.1 -o"
    status, err = stop_part_way(f"{command} model", signal_number)
    if signal_number == signal.SIGINT:
        advice = "give the same -o with --resume to go on from model.checkpoint"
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


@pytest.mark.skipif(sys.platform != "win32", reason="sends a console's event")
def test_ctrl_c_in_a_windows_console_saves_the_run(shell):
    code = """if True:
        import ctypes, os, pathlib, signal, sys, threading, time
        from rnnfast._cli import main

        def press():
            while not pathlib.Path("model.checkpoint").exists():
                time.sleep(0.01)
            os.kill(0, signal.CTRL_C_EVENT)

        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # A parent may ignore Ctrl-C.
        threading.Thread(target=press, daemon=True).start()
        sys.exit(main(sys.argv[1:]))
    """
    command = f"{shell.train} text.txt -o model --epochs 5000 --checkpoint-seconds 0.02"
    done = subprocess.run(
        [sys.executable, "-c", code, *command.split()],
        capture_output=True,
        text=True,
        timeout=120,
        creationflags=subprocess.CREATE_NO_WINDOW,  # The event goes to a console of its own.
    )
    assert (done.returncode, "--resume" in done.stderr) == (130, True), done.stderr
    assert isinstance(rf.load("model.checkpoint"), rf.lm.LanguageModel)


def test_names_with_spaces_and_chinese_characters(shell):
    folder = Path("我的 文档")
    folder.mkdir()
    text, model = Path("text.txt").rename(folder / "语料 一.txt"), folder / "模型 二"
    subprocess.run([*RNNFAST, *shell.train.split(), text, "-o", model], check=True)
    sample = subprocess.check_output([*RNNFAST, "lm", "sample", model, "--prompt", "中文的"])
    assert sample.decode("utf-8").startswith("中文的")
    absent = subprocess.run([*RNNFAST, "lm", "sample", folder / "无"], capture_output=True)
    assert f"{folder / '无'}: No such file" in absent.stderr.decode("utf-8")

    rf.save(rf.GRU(3, 5), model)
    assert CModel(model).sizes == [3, 5, 5]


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
