import math
import re

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._cli import _adder, _demo_training


def test_info_reports_the_current_state(shell, target):
    rf.set_num_threads(3)
    info = shell.json("info")
    assert (info["version"], info["cpu_target"]) == (rf.__version__, target)
    assert info["threads"] == 3
    assert re.search(f"CPU target +{target}", shell.output("info"))


def test_the_adder_gets_every_sum_right(shell):
    *examples, summary = shell.output("add --quiet").splitlines()
    assert summary.startswith("16,384 of 16,384 sums right")
    assert len(examples) == 5
    for example in examples:
        numbers = re.findall(r"\d+", example)
        a, b, answer = map(int, numbers[3:])
        assert [int(bits, 2) for bits in numbers[:3]] == [a, b, answer] == [a, b, a + b]


def test_an_untrained_adder_is_found_out(shell, monkeypatch):
    monkeypatch.setattr(_adder, "STEPS", 5)
    assert shell.json("add --quiet")["accuracy"] < 0.1
    assert "wrong" in shell.output("add --quiet")
    assert len(np.unique(_adder.all_pairs(), axis=0)) == 16_384


@pytest.fixture
def short_demo(monkeypatch):
    monkeypatch.setattr(_demo_training, "BUDGET_FLOP", 3e10)
    monkeypatch.setattr("rnnfast._cli.demo._TIMING_SECONDS", 0.05)


def test_the_demo_learns_from_pythons_manual(shell, short_demo):
    result = shell.json("demo --quiet")
    assert result["bits_per_token"] < 4.4  # Letter frequencies alone give about 4.7.
    assert len(result["sample"]) == 400
    assert 0 < result["speedup"] < math.inf


@pytest.mark.parametrize(("letters", "length"), [(60, 300_000), (60, 5_000_000), (5000, 3_000_000)])
def test_the_demo_keeps_to_its_budget(letters, length):
    alphabet = "".join(chr(0x4E00 + index) for index in range(letters))
    text, epochs = _demo_training.plan(alphabet * (length // letters))
    weights = rf.lm.LanguageModel(alphabet, **_demo_training._MODEL).num_parameters
    assert 6 * weights * len(text) * epochs == pytest.approx(_demo_training.BUDGET_FLOP, rel=0.2)


def test_the_demo_takes_a_file(shell, short_demo):
    report, sample = shell.output("demo text.txt --quiet").split("A sample:")
    assert f"{len(shell.text):,} characters from text.txt" in report
    assert re.search(r"speed +[\d.]+ times the NumPy reference", report)
    assert set(sample) <= set(shell.text)


@pytest.mark.parametrize("command", ["", "demo", "info", "add", "bench", "lm", "lm train"])
def test_help(shell, command):
    assert shell.output(f"{command} --help").startswith(f"usage: rnnfast {command}")


def test_version(shell):
    assert shell.output("--version") == f"rnnfast {rf.__version__}\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "demo,info,add,bench,lm,text"),
        ("lm", "train,eval,sample"),
        ("lm train text.txt", "--output"),
        ("lm train text.txt -o m --epochs many", "--epochs"),
        ("lm train text.txt -o m --epoch 2", "unrecognized arguments: --epoch"),
        ("add --seed -1", "--seed must be at least 0"),
        ("demo --threads 0", "--threads must be at least 1"),
        pytest.param("demo 'no\nsuch'", "no such: No such file", marks=pytest.mark.posix),
    ],
)
def test_a_mistake_is_one_line(shell, command, message):
    assert message in shell.error(command)
