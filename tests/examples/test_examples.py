"""Each program in examples/ runs at a small size, and shows what it claims to."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import soundfile
import torch

import rnnfast as rf
from support import ROOT

# matplotlib only warns when it draws a box in place of a character.
pytestmark = [pytest.mark.unsanitized, pytest.mark.filterwarnings("error:Glyph .* missing")]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, and return what it printed and the program's names."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(command):
        program, *flags = command.split()
        monkeypatch.setattr(sys, "argv", [program, *flags])
        with torch.random.fork_rng():
            names = runpy.run_path(str(ROOT / "examples" / program), run_name="__main__")
        (plot,) = tmp_path.rglob("*.png")
        assert plt.imread(plot).std() > 0
        return capsys.readouterr().out, names

    yield run
    plt.close("all")


def number_after(words, printed):
    return float(re.search(rf"{words} ([\d.e+-]+)", printed)[1])


def test_a_converted_model_agrees_with_pytorchs(run):
    printed, names = run("speed_up_pytorch.py --hidden-size 16 --repeats 1")
    assert type(names["original"].rnn) is torch.nn.GRU
    assert type(names["converted"].rnn) is rf.torch.GRU
    differences = re.findall(r"difference (\S+),", printed)
    assert len(differences) == 3 and max(map(float, differences)) < 1e-5


@pytest.mark.filterwarnings("ignore:the network has not fitted")  # The gated cells have not.
def test_resonators_hear_tones_that_gated_cells_miss(run):
    printed, _ = run("own_cell.py --tones 400 --steps 100 --epochs 5")
    own, *others = (number_after(f"{n}: accuracy", printed) for n in ("Resonators", "GRU", "LSTM"))
    assert own > max(0.5, *others)


def test_only_the_agent_with_memory_solves_the_maze(run):
    printed, _ = run("reinforcement_learning.py --longest 2 --updates 60")
    assert number_after("each episode: won", printed) > 0.9
    assert 0.4 < number_after("every step: won", printed) < 0.6


def test_the_forecast_beats_the_last_value_and_never_trains_on_the_test_part(run):
    series = np.sin(np.arange(500) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, 500)
    Path("sales.csv").write_text("sales,day\n" + "".join(f"{v},Monday\n" for v in series))
    printed, names = run(
        "forecast.py sales.csv --column sales --window 24 --horizon 4 --period 12 --epochs 10"
    )
    own, last, period = (
        number_after(f"{name}: mean absolute error", printed)
        for name in ("GRU", "last value", "last period")
    )
    assert own < last / 3 and period < last / 3
    assert set(names["past"].flat) | set(names["future"].flat) == set(series[:400])
    assert set(names["actual"].flat) == set(series[400:])


def test_the_forecast_reads_a_spreadsheets_file_or_says_why_not(run, capsys):
    command = "forecast.py sales.csv --window 4 --horizon 1 --period 2 --epochs 1"
    Path("sales.csv").write_text("Day;Sales\n" + "".join(f"x;{v}\n;\n" for v in range(30)))
    assert run(f"{command} --column sales")[1]["series"].tolist() == [*range(30)]
    causes = {"day;sales\nx;1,5": "'1,5'", "Title\nday,sales": "line 2", "sales\n1\n\n2": "line 3"}
    for content, cause in (causes | {"day,sales\nTotal,9": "is a total"}).items():
        Path("sales.csv").write_text(content)
        with pytest.raises(SystemExit):
            run(command)
        assert cause in capsys.readouterr().err


@pytest.mark.posix
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a compiler")
def test_the_pedal_gives_the_same_samples_from_c(run):
    tone = 0.3 * np.sin(np.arange(10_000) / 20)
    soundfile.write("riff.wav", np.stack([tone, tone], 1), 32_000)
    printed, names = run("guitar_pedal/pedal.py riff.wav --epochs 2")
    assert number_after("new audio:", printed) < 10
    assert number_after("C and Python:", printed) == 0
    assert np.array_equal(names["from_c"], names["model"](names["audio"][:, None])[0].ravel())
    assert soundfile.info("pedal/wet.wav").frames == 5000


def test_chinese_topics_are_found_with_labels_and_without(run):
    printed, _ = run("chinese_text/topics.py --folds 2")
    assert number_after("Accuracy:", printed) > 0.8
    assert number_after("Rand index:", printed) > 0.7


def test_labels_are_not_read_as_mathematics(run):
    rows = [f"球队赢得比赛{n},$\\oops$\n银行下调利率{n},$5_$\n" for n in range(8)]
    Path("news.csv").write_text("text,label\n" + "".join(rows), "utf-8")
    _, names = run("chinese_text/topics.py news.csv --folds 2")
    assert [label.get_text() for label in names["left"].get_yticklabels()] == ["$5_$", "$\\oops$"]


def test_stacks_of_equal_size_beat_the_characters_frequencies(run):
    printed, names = run("compare_depths.py --characters 20000 --depths 1 2 --weights 4000")
    rows = np.array(re.findall(r"(\d+) weights: (\S+) bits", printed), float)
    shares = np.unique(list(names["text"]), return_counts=True)[1] / len(names["text"])
    assert len(rows) == 8 and np.all((rows[:, 0] > 3500) & (rows[:, 0] <= 4000))
    assert np.all(rows[:, 1] < -shares @ np.log2(shares) - 0.5)
