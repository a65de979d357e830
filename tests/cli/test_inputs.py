"""Several inputs, repeated flags, and the columns that a model remembers."""

from pathlib import Path

import pytest
import soundfile

import rnnfast as rf
from support import normal

ROWS = [("goal", "monday", "sport"), ("bonds", "friday", "money")] * 3


def write(name, header, rows=ROWS):
    Path(name).write_text("".join(",".join(row) + "\n" for row in [header.split(","), *rows]))


def labels(shell, arguments):
    return [row["label"] for row in shell.json(f"text predict model {arguments}")["predictions"]]


@pytest.mark.filterwarnings("ignore:the training data holds")
def test_several_files_make_one_corpus(shell):
    write("a.csv", "text,x,label", ROWS[::2])
    write("b.csv", "label,x,text", [row[::-1] for row in ROWS[1::2]])
    trained = shell.json("text train a.csv b.csv -o model --quiet")
    assert (trained["documents"], trained["labels"]) == (6, ["money", "sport"])
    assert shell.json("text eval model a.csv b.csv")["documents"] == 6
    assert rf.text.read_corpus(["a.csv", Path("b.csv")]).sources[2:4] == ["a.csv:4", "b.csv:2"]
    assert "both the model and an input" in shell.error("text train a.csv b.csv -o b.csv")


def test_a_text_model_remembers_its_columns(shell):
    write("t.csv", "title,note,topic")
    columns = "--text-column title --text-column note --label-column topic"
    shell.json(f"text train t.csv -o model --quiet {columns}")
    assert {"goal", "monday"} <= rf.load("model").vocabulary_.keys()
    write("new.csv", "text,note,title,topic", [("goal", "friday", "", "money")])
    assert labels(shell, "new.csv") == ["money"]
    assert labels(shell, "new.csv --text-column text") == ["sport"]
    assert shell.json("text eval model new.csv")["accuracy"] == 1
    write("plain.csv", "text", [("goal",)])
    assert labels(shell, "plain.csv") == ["sport"]
    write("other.csv", "a,b", [("goal", "x")])
    assert "no header with 'title' and 'note'" in shell.error("text predict model other.csv")


def test_an_acoustic_model_remembers_its_columns(shell):
    soundfile.write("a.wav", 0.1 * normal(4000), 8000)
    for name, label in ("a.csv", "x"), ("b.csv", "y"):
        write(name, "file,kind", [("a.wav", label)] * 2)
    flags = "--path-column file --label-column kind --epochs 1 --hidden-size 4 --holdout 0 --quiet"
    assert shell.json(f"speech train a.csv b.csv -o model {flags}")["symbols"] == ["x", "y"]
    shell.json("convert model -o small --precision int8")
    assert shell.json("speech eval small a.csv b.csv --quiet")["utterances"] == 4
    assert len(shell.json("speech transcribe model a.csv --quiet")["transcripts"]) == 2


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--label-column x --label-column label", "--label-column x is ignored"),
        ("--no-header --header", "--no-header is ignored, as --header comes later"),
        ("--ngrams 1 3 --ngrams 1 1", "--ngrams 1 3 is ignored, as --ngrams 1 1 comes later"),
        ("--seed 1 --seed 1", None),
    ],
)
def test_the_last_of_a_repeated_flag_wins_with_a_warning(shell, flags, warning):
    write("t.csv", "text,x,label")
    status, out, err = shell.run(f"text train t.csv -o model --json {flags}")
    assert (status, "sport" in out) == (0, True)
    assert warning in err if warning else "warning" not in err


def test_positions_under_a_header_are_remembered_by_name(shell):
    write("t.csv", "title,note,topic")
    shell.json("text train t.csv -o model --quiet --text-column 1 --label-column 3 --header")
    write("new.csv", "id,title", [("7", "bonds")])
    assert labels(shell, "new.csv") == ["money"]


def test_a_table_with_only_some_of_the_columns(shell):
    write("t.csv", "title,body,label")
    shell.json("text train t.csv -o model --quiet --text-column title --text-column body")
    write("new.csv", "title,text", [("goal", "bonds")])
    assert "only 'text' is read" in shell.run("text predict model new.csv")[2]


def test_a_label_that_a_comma_has_shifted(shell):
    Path("t.csv").write_text("text,label,,\ngoal,a,,\nbonds,b,,\nyes, there,b,\n")
    assert "line 4 has the label 'b' in a column" in shell.error("text train t.csv -o model")
