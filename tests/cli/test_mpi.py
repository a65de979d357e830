import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rnnfast as rf
from mpi_support import ENVIRONMENT, MPIEXEC, on_two_ranks
from support import assert_close, normal, without_overrides


def as_job(command, **options):
    return on_two_ranks("-m", "rnnfast", *shlex.split(command), "--mpi", **options)


def assert_matches_one_process(shell, command):
    alone, before = shell.json(f"{command} -o alone"), shell.files()
    done = as_job(f"{command} -o model --json")
    assert (done.returncode, without_overrides(done.stderr)) == (0, "")
    result = json.loads(done.stdout) | {"seconds": alone["seconds"]}
    for key, value in alone.items():
        assert result[key] == (pytest.approx(value, 1e-4) if type(value) is float else value), key
    assert {*shell.files()} - {*before} == {"model"}
    assert_close(rf.load("model").state_dict(), rf.load("alone").state_dict(), 1e-4)


def test_lm_train_matches_one_process(shell):
    Path("text.txt").write_text(shell.text * 20, "utf-8")
    assert_matches_one_process(shell, f"{shell.train} text.txt --dropout 0 --batch-size 31")


def test_speech_train_matches_one_process_and_lists_faults_once(shell):
    for row in range(9):
        soundfile.write(f"{row}.wav", 0.1 * normal(2000 + 99 * row, seed=row), 8000)
    Path("clips.csv").write_text("path,label\n" + "".join(f"{n}.wav,{n % 2}\n" for n in range(9)))
    command = "speech train clips.csv --hidden-size 8 --bins 8 --epochs 2 --batch-size 3 --quiet"
    command += " --dropout 0 --time-masks 0 --frequency-masks 0 --seed 0"
    assert_matches_one_process(shell, command)

    Path("0.wav").unlink(), Path("8.wav").write_text("not audio")
    done = as_job(f"{command} -o other")
    first, second, summary = done.stderr.splitlines()
    assert (done.returncode, "line 2" in first, "line 10" in second) == (2, True, True)
    assert "2 of the 9 utterances" in summary


def test_a_mistake_is_one_line_for_the_whole_job(shell):
    done = as_job("lm train missing.txt -o model")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "rnnfast: error: missing.txt: No such file or directory\n"


@pytest.mark.parametrize(
    ("command", "copy", "message"),
    [
        ("lm train text.txt", "short", "the size of text.txt must be the same on every rank"),
        ("lm train text.txt", None, "text.txt: No such file or directory (raised on rank 1)"),
        ("speech train clips.csv", "path,label\nb.wav,y\na.wav,x\n", "the names in clips.csv must"),
    ],
)
def test_another_copy_of_the_input_on_one_rank(shell, command, copy, message):
    Path("clips.csv").write_text("path,label\na.wav,x\nb.wav,y\n")
    Path("host").mkdir()
    if copy is not None:
        Path("host", command.split()[-1]).write_text(copy)
    program = """
import os, sys
from rnnfast._cli import main
os.chdir("host" if os.environ["PMI_RANK"] == "1" else ".")
sys.exit(main(sys.argv[1:]))
"""
    done = on_two_ranks("-c", program, *command.split(), "-o", "model", "--mpi")
    (line,) = (line for line in done.stderr.splitlines() if "warning" not in line)
    assert (done.returncode, message in line) == (2, True), line


def test_a_launcher_without_the_flag_gets_a_warning(shell):
    command = [sys.executable, "-m", "rnnfast", "lm", "train", "missing.txt", "-o", "model"]
    done = subprocess.run(
        command, env=os.environ | {"PMI_SIZE": "4"}, capture_output=True, text=True
    )
    assert "warning: without --mpi, each of the 4 ranks makes a whole run" in done.stderr


def test_a_rank_that_fails_ends_the_job(shell):
    program = """
import os, sys
from rnnfast._cli import main
from rnnfast.lm import LanguageModel
def fail(*_):
    raise MemoryError("only here")
if os.environ["PMI_RANK"] == "1":
    LanguageModel._train_step = fail
sys.exit(main(sys.argv[1:]))
"""
    done = on_two_ranks(
        "-c", program, *f"{shell.train} text.txt -o model --mpi".split(), timeout=60
    )
    assert done.returncode != 0
    assert "rank 1 has stopped" in done.stderr
    assert "out of memory: only here" in done.stderr
    assert not Path("model").exists()


def test_a_killed_ranks_job_resumes_to_the_same_bits(shell):
    Path("text.txt").write_text(shell.text * 8, "utf-8")
    command = f"{shell.train} text.txt --zoneout 0.1 --checkpoint-seconds 0.02 -o"
    program = (
        "import os, sys; from rnnfast._cli import main; print(os.getpid(), flush=True); main()"
    )
    arguments = [*MPIEXEC, sys.executable, "-c", program, *command.split(), "model", "--mpi"]
    with subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=os.environ | ENVIRONMENT
    ) as job:
        rank = int(job.stdout.readline())
        while not Path("model.checkpoint").exists():
            assert job.poll() is None
            time.sleep(0.002)
        os.kill(rank, signal.SIGKILL)
        job.communicate(timeout=60)
    assert job.returncode != 0
    assert np.isfinite(shell.json("lm eval model.checkpoint text.txt")["bits_per_token"])
    assert as_job(f"{command} model --resume").returncode == 0
    assert as_job(f"{command} unbroken").returncode == 0
    files = shell.files()
    assert set(files) == {"text.txt", "model", "unbroken"}
    assert files["model"] == files["unbroken"]


@pytest.mark.parametrize("command", ["lm train text.txt", "speech train clips.csv"])
def test_without_mpi4py(shell, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "pip install 'rnnfast[mpi]'" in shell.error(f"{command} -o model --mpi")


@pytest.mark.parametrize(
    ("environment", "cure"),
    [
        ({"MPI4PY_LIBMPI": "absent.so"}, "mpi4py finds no MPI library"),
        ({"OMPI_COMM_WORLD_SIZE": "4"}, "4 ranks were started, but each finds itself alone"),
    ],
)
def test_a_broken_mpi_installation(shell, environment, cure):
    command = [sys.executable, "-m", "rnnfast", "lm", "train", "text.txt", "-o", "model", "--mpi"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith(f"rnnfast: error: {cure}")
