"""`rf.text.read_corpus` and `rf.speech.read_corpus`, and their agreement with the commands."""

import os
import shlex
from pathlib import Path

import kaldi_native_io as kio
import numpy as np
import pytest
import soundfile

import rnnfast as rf
from rnnfast._cli import main
from support import assert_same_bits, normal

TEXTS = ["足球 比赛", "球队 冠军", "银行 利率", "股票 基金"]
LABELS = ["体育", "体育", "财经", "财经"]
KALDI = {"k/wav.scp": "a a.wav\nb b.wav\n", "k/text": "a GO\nb ON\n"}
ALIGNED = {"k/ali.txt": "a 1 2\nb 3\n"}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def table(row, header=""):
    return header + "".join(row.format(*pair) + "\n" for pair in zip(TEXTS, LABELS, strict=True))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", table("{},{}", "text,label\n"), {}),
        ("t.csv", table("{1};{0}", "Kind;2\n"), {"text_column": "2", "label_column": "kind"}),
        ("t.tsv", table("x\t{1}\t{0}"), {"text_column": np.int64(2), "label_column": 1}),
        ("t", table("{}|{}", "a|b\n"), {"text_column": 0, "label_column": 1, "header": True}),
        ("t", table("{}:{}", "text:label\n"), {"separator": ":"}),
        ("t", table("{}\t{}", "text\tlabel\n"), {"separator": "tab"}),
        ("t", table('{{"text": "{}", "label": "{}"}}'), {"format": "jsonl"}),
        ("t.jsonl", table('{{"1": "{}", "0": "{}"}}'), {"text_column": 1, "label_column": 0}),
        ("t.json", table("{},{}", "text,label\n"), {"format": "table"}),
        ("t.csv", table("{},{}", "text,label\n").encode("gbk"), {"encoding": "gbk"}),
        ("t", b"\xff" + table("{},{}", "text,label\n").encode(), {"encoding_errors": "ignore"}),
        ("-", table("{},{}", "text,label\n"), {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_table_gives_its_texts_and_labels(name, content, options):
    write({name: content})
    documents = rf.text.read_corpus(Path(name), **options)
    assert (documents.texts, documents.labels) == (TEXTS, LABELS)


def test_class_folders_give_their_texts_and_a_warning_at_the_callers_line():
    write({"d/b/1": "three\n", "d/a/2": "two", "d/a/1": "one", "d/a/empty": ""})
    with pytest.warns(UserWarning, match="^d: skipped 1 empty$") as caught:
        documents = rf.text.read_corpus("d")
    assert documents == rf.text.Documents(
        ["one", "two", "three"],
        ["a", "a", "b"],
        [*map(os.path.normpath, ["d/a/1", "d/a/2", "d/b/1"])],
    )
    assert [warning.filename for warning in caught] == [__file__]


def test_a_text_model_is_the_commands():
    write({"t.tsv": table("{1}\t{0}")})
    assert main(shlex.split("text train t.tsv -o m --text-column 2 --label-column 1 --quiet")) == 0
    documents = rf.text.read_corpus("t.tsv", text_column=1, label_column=0)
    model = rf.text.TextClassifier().fit(documents.texts, documents.labels)
    assert_same_bits(model.predict_proba(TEXTS), rf.load("m").predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("content", "options", "task"),
    [
        ("path,text\na.wav,GO\nx\\b.wav,ON\n", {}, "text"),
        ("path,label\na.wav,GO\nx\\b.wav,ON\n", {}, "label"),
        ("path,text,label\na.wav,1,GO\nx\\b.wav,2,ON\n", {"task": "label"}, "label"),
        ("GO|a.wav\nON|x\\b.wav\n", {"path_column": 1, "text_column": 0}, "text"),
    ],
)
def test_a_manifest_gives_paths_from_its_own_folder(content, options, task):
    write({"d/m.csv": content})
    corpus = rf.speech.read_corpus(Path("d/m.csv"), **options)
    assert (corpus.task, corpus.targets, corpus.names) == (
        task,
        ["GO", "ON"],
        ["a.wav", "x\\b.wav"],
    )
    assert corpus.audio == [Path("d/a.wav"), Path("d/x/b.wav")]


def test_class_folders_give_their_clips_and_a_warning_at_the_callers_line():
    write({"d/dog/1.wav": "x", "d/cat/2.flac": "x", "d/cat/notes.txt": "x"})
    with pytest.warns(UserWarning, match="^d: skipped 1 not audio$") as caught:
        corpus = rf.speech.read_corpus("d")
    assert (corpus.task, corpus.targets) == ("label", ["cat", "dog"])
    assert (
        list(map(str, corpus.audio))
        == corpus.names
        == [*map(os.path.normpath, ["d/cat/2.flac", "d/dog/1.wav"])]
    )
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "options",
    [{"task": "frames"}, {"alignments": Path("k/ali.txt")}, {"alignments": ["1.ali", "2.ali"]}],
)
def test_a_kaldi_directory_gives_its_alignments(options):
    write(KALDI | ALIGNED | {"1.ali": "a 1 2\n", "2.ali": "b 3\n"})
    corpus = rf.speech.read_corpus("k", **options)
    assert (corpus.task, corpus.names) == ("frames", ["a", "b"])
    assert [labels.tolist() for labels in corpus.targets] == [[1, 2], [3]]


@pytest.mark.parametrize("scp", ["wav", "feats"])
def test_a_kaldi_directory_trains_the_commands_model(scp):
    write(KALDI | {"k/wav.scp": "r r.wav\n", "k/segments": "a r 0 0.3\nb r 0.3 -1\n"})
    soundfile.write("r.wav", 0.1 * normal(5600), 8000)
    with kio.FloatMatrixWriter("ark,scp:feats.ark,k/feats.scp") as archive:
        for seed, key in enumerate("ab"):
            archive.write(key, normal(30, 12, seed=seed).astype(np.float32))
    flags = f"--scp {scp} --hidden-size 8 --num-layers 1 --epochs 2 --seed 0 --quiet"
    assert main(shlex.split(f"speech train k -o command {flags}")) == 0

    corpus = rf.speech.read_corpus("k", scp=scp)
    options = {"hidden_size": 8, "num_layers": 1, "epochs": 2, "seed": 0, "progress": False}
    model = rf.speech.train(corpus.audio, texts=corpus.targets, **options).model
    rf.save(model, "python")
    assert Path("python").read_bytes() == Path("command").read_bytes()
    transcripts = [model.transcribe(item) for item in corpus.audio]
    assert set("".join(transcripts)) <= set("GON")
    assert set(model.evaluate(corpus.audio, corpus.targets)) == {"wer", "cer"}


BY_POSITION = {"text_column": 0, "label_column": 1}, "--text-column 1 --label-column 2"
DEFAULTS = {}, ""
# The package, the files, the arguments and the flags, and then the advice as each caller gets it.
ADVICE = [
    (
        ("text", {"k": "a,b\n"}, *DEFAULTS),
        "give text_column and label_column, by name or as a number from 0",
        "give --text-column and --label-column, by name or as a number from 1",
    ),
    (
        ("text", {"k": "title,kind\nx,a\ny,a\n"}, *BY_POSITION),
        "add header=True or header=False",
        "add --header or --no-header",
    ),
    (
        ("text", {"k": "a,b\n"}, {"header": False}, "--no-header"),
        "with header=False, give a number for text_column and label_column",
        "with --no-header, give a number for --text-column and --label-column",
    ),
    (
        ("text", {"k": "text,label\nx\n"}, *DEFAULTS),
        "in column 1: mend or remove the line, or check label_column and separator",
        "in column 2: mend or remove the line, or check --label-column and --separator",
    ),
    (
        ("text", {"k": "".join(f"a\t{n}\n" for n in range(20))}, *BY_POSITION),
        "check label_column and text_column",
        "check --label-column and --text-column",
    ),
    (("text", {"k": "a;1,5\nb;2,5\n"}, *BY_POSITION), "give separator", "give --separator"),
    (
        ("text", {"k": '{"text": "x"}'}, {"format": "jsonl"}, "--format jsonl"),
        "check label_column",
        "check --label-column",
    ),
    (
        ("text", {"k": b"\xff"}, *DEFAULTS),
        "get past damage with encoding_errors='replace'",
        "get past damage with --encoding-errors replace",
    ),
    (
        ("speech", {"k": "path,text,label\n"}, *DEFAULTS),
        "task='text' (a recogniser) or task='label'",
        "--task text (a recogniser) or --task label",
    ),
    (
        ("speech", {"k": "a,b\n"}, *DEFAULTS),
        "path_column and text_column or label_column, by name or as a number from 0",
        "--path-column and --text-column or --label-column, by name or as a number from 1",
    ),
    (("speech", KALDI | ALIGNED, *DEFAULTS), "or task='frames'", "or --task frames"),
    (("speech", {"k/wav.scp": "a a.wav"}, *DEFAULTS), "give alignments", "give --alignments"),
    (
        ("speech", KALDI, {"task": "text", "alignments": "a"}, "--task text --alignments a"),
        "alignments gives labels for frames",
        "--alignments gives labels for frames",
    ),
    (
        ("speech", KALDI | {"k/wav.scp": "a cat a.wav |", "k/feats.scp": "a f.ark"}, *DEFAULTS),
        "with scp='feats'",
        "with --scp feats",
    ),
]


@pytest.mark.parametrize(("case", "python", "command"), ADVICE, ids=[row[1] for row in ADVICE])
def test_advice_is_spelt_as_the_caller_would_type_it(case, python, command, capsys):
    package, files, options, flags = case
    write(files)
    with pytest.raises(ValueError) as error:
        getattr(rf, package).read_corpus("k", **options)
    assert python in str(error.value) and "--" not in str(error.value)
    assert main(shlex.split(f"{package} train k -o model {flags}")) == 2
    assert command in capsys.readouterr().err


SHARED_MISTAKES = [
    ({"path": 3}, TypeError, "path must be a str or an os.PathLike, got 3"),
    ({"path": b"d"}, TypeError, "path must be a str"),
    ({"path": ""}, ValueError, "path must name a file or a folder"),
    ({"path": "missing.csv"}, FileNotFoundError, "missing.csv"),
    ({"text_column": -1}, ValueError, "text_column must be at least 0"),
    ({"text_column": ["a", 1.5]}, TypeError, "text_column must be a name or a position from 0"),
    ({"label_column": True}, TypeError, "label_column must be a name or a position from 0"),
    ({"header": 0}, TypeError, "header must be True or False"),
    ({"separator": "\\t"}, ValueError, "separator must be one character"),
    ({"separator": '"'}, ValueError, "separator must be one character"),
    ({"separator": 9}, TypeError, "separator must be a str"),
    ({"encoding": "base64"}, ValueError, "encoding must be a known text encoding"),
    ({"encoding": None}, TypeError, "encoding must be a str"),
    ({"encoding_errors": "skip"}, ValueError, "encoding_errors must be one of 'strict'"),
]


@pytest.mark.parametrize(
    ("package", "options", "kind", "message"),
    [
        *((package, *mistake) for package in ("text", "speech") for mistake in SHARED_MISTAKES),
        ("text", {"format": "csv"}, ValueError, "format must be one of 'table', 'jsonl'"),
        ("speech", {"task": "texts"}, ValueError, "task must be one of 'text', 'label', 'frames'"),
        ("speech", {"scp": "wav.scp"}, ValueError, "scp must be one of 'wav', 'feats'"),
        ("speech", {"path_column": 1.0}, TypeError, "path_column must be a name or a position"),
        ("speech", {"alignments": []}, ValueError, "alignments must name at least one file"),
        ("speech", {"alignments": 3}, TypeError, "alignments must be a str"),
        ("speech", {"alignments": [[1, 2]]}, TypeError, "each of alignments must be a str"),
    ],
)
def test_a_bad_argument_is_named_even_if_the_data_does_not_need_it(package, options, kind, message):
    write({"d/a/1.wav": "x"})
    with pytest.raises(kind, match=message):
        getattr(rf, package).read_corpus(**{"path": "d", **options})
