import argparse
import os
from pathlib import Path

import pytest

from rnnfast._cli._input_flags import read_options
from rnnfast._cli.text._duplicates import fingerprints, hold_out
from rnnfast._cli.text._inputs import add_input_flags
from rnnfast._data.documents import Documents, read_labelled, read_unlabelled
from rnnfast._data.options import ReadOptions
from rnnfast._data.word_lists import read_dictionary, read_words

NUMBERS = "--text-column 1 --label-column 2"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def flags(given="", labelled=True):
    parser = argparse.ArgumentParser()
    add_input_flags(parser, labelled=labelled)
    return read_options(parser.parse_args(given.split()))


@pytest.mark.posix
def test_class_folders_skip_what_is_no_document_and_count_it():
    write({"d/体育/b.txt": "\ufeff足球\r\n比赛\r\n", "d/体育/a/deep": "篮球", "d/e\u0301/1": "x"})
    junk = ["体育/.DS_Store", "体育/Thumbs.db", "体育/b.txt~", "__MACOSX/a", ".git/a", "README"]
    write({f"d/{name}": b"\xff\0" for name in junk} | {"d/体育/c": "", "d/none/c": " \r\n"})
    os.mkfifo("d/体育/pipe")
    Path("d/体育/up").symlink_to("..")
    with pytest.warns(UserWarning) as caught:
        documents = read_labelled(["d"], flags())
    assert documents.texts == ["x", "篮球", "足球\n比赛"]
    assert documents.labels == ["é", "体育", "体育"]
    assert [str(warning.message) for warning in caught] == [
        "d: skipped 5 hidden or system, 1 outside the class folders, 2 empty, "
        "1 folders with no document, 2 not a file"
    ]


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ({"d/a.txt": "x"}, "", "d holds no folders"),
        ({"d/a/1": "", "d/b/1": ""}, "", "d holds no documents"),
        ({"d/a/1.PDF": "x"}, "--encoding-errors replace", "no documents .skipped 1 not plain text"),
        ({"d/train/a/1": "x", "d/test/a/1": "y"}, "", "splits, not classes: .* d.train"),
        pytest.param({"d/\udcd6\udcd0/1": "x"}, "", "in another encoding", marks=pytest.mark.posix),
        ({"d/a/1": "中文".encode("gbk")}, "", "d.a.1 is not utf-8 text .*--encoding"),
        ({"d": "text,label\n"}, "", "d holds no documents"),
        ({"d": "text,label\nx,a\ny,\n"}, "", "d, line 3 has no label"),
        ({"d": "title,kind\nx,a\ny,a\n"}, NUMBERS, "line 1 may be a header.*--no-header"),
        ({"d": "".join(f"a\ttext {n}\n" for n in range(20))}, NUMBERS, "20 different labels"),
    ],
)
def test_data_that_cannot_be_used_is_named(files, given, message):
    write(files)
    with pytest.raises(ValueError, match=message):
        read_labelled(["d"], flags(given))


@pytest.mark.parametrize(("flag", "labels"), [("--header", "aa"), ("--no-header", "kaa")])
def test_a_doubtful_header_is_settled_by_a_flag(flag, labels):
    write({"d": "title,k\nx,a\ny,a\n"})
    assert read_labelled(["d"], flags(f"{NUMBERS} {flag}")).labels == list(labels)


def test_empty_texts_and_respelt_labels_are_reported():
    write({"d.csv": "text,label\nx,sport\n,sport\ny,Sport\n"})
    with pytest.warns(UserWarning) as caught:
        assert read_labelled(["d.csv"], flags()).sources == ["d.csv:2", "d.csv:4"]
    assert [str(warning.message) for warning in caught] == [
        "d.csv: skipped 1 with no text",
        "d.csv:4: 'Sport' and 'sport' count as two classes",
    ]


@pytest.mark.parametrize(
    ("name", "content", "given", "expected"),
    [
        ("a.txt", "x\ny\n", "", {"a.txt": "x\ny"}),
        ("a.txt", "", "", {"a.txt": ""}),
        ("a.txt", "x\n\ny", "--format lines", {"a.txt:1": "x", "a.txt:3": "y"}),
        ("a.txt", "1\tx\n2\t\n", "--text-column 2", {"a.txt:1": "x", "a.txt:2": ""}),
        ("a.txt", '{"text": "x"}', "--format jsonl", {"a.txt:1": "x"}),
        ("a.csv", 'text\n"x, y"\nz\n', "", {"a.csv:2": "x, y", "a.csv:3": "z"}),
        ("a.csv", '"x; y"\nz\nw; v\nu', "--text-column 1", None),
    ],
)
def test_unlabelled_documents(name, content, given, expected):
    write({name: content})
    documents = read_unlabelled([name], flags(given, labelled=False))
    expected = expected or {"a.csv:1": "x; y", "a.csv:2": "z", "a.csv:3": "w; v", "a.csv:4": "u"}
    assert dict(zip(documents.sources, documents.texts, strict=True)) == expected


def test_word_lists_as_users_have_them():
    write({"a": "\ufeff的 \r\n\r\n#\r\n\u3000了\r\n的", "b": "of course\n"})
    assert read_words(["a", "b"], flags()) == ["的", "#", "了", "of course"]
    write({"a": "云计算 5\n创新办\t3\ti\n凱特琳 nz\nnew york\nEdu Trust认证 2000\n".encode("gbk")})
    words = ["云计算", "创新办", "凱特琳", "new york", "Edu Trust认证"]
    assert read_dictionary(["a"], ReadOptions(words_encoding="gbk")) == words


@pytest.mark.parametrize(
    ("content", "message"),
    [("\n", "no words"), ("的,了,和,是\n", "one line"), ("的".encode("gbk"), "--words-encoding")],
)
def test_a_bad_word_list_is_named(content, message):
    write({"stop.txt": content})
    with pytest.raises(ValueError, match=f"stop.txt.*{message}"):
        read_words(["stop.txt"], flags())


def test_real_stop_lists(data):
    for name in ("hit.txt", "long_bom.txt"):
        path = data / "stopwords" / name
        expected = {line.strip() for line in path.read_text("utf-8-sig").splitlines()} - {""}
        assert set(read_words([str(path)], flags())) == expected


def test_fudan_is_read_as_shipped(data):
    given = flags("--encoding gb18030 --encoding-errors replace")
    with pytest.warns(UserWarning, match="skipped 1 empty$"):
        documents = read_labelled([str(data / "fudan/raw")], given)
    assert (len(documents.texts), len(set(documents.labels))) == (9832, 20)


def test_fingerprints_are_those_in_released_files():
    marks = fingerprints(Documents(["中文 a\n", "中\u3000文a", "中文b"], [], []))
    assert marks[0] == marks[1] == bytes.fromhex("3d9d9393cfb6c76a") != marks[2]


def test_a_held_out_part_is_stratified_and_shares_no_document():
    texts = [f"a{n}" for n in range(40)] * 2 + [f"b{n}" for n in range(8)] + ["c"]
    documents = Documents(texts, [text[0] for text in texts], texts)
    rest, held = hold_out(documents, 0.25, seed=0)
    assert sorted(held.labels) == ["a"] * 20 + ["b"] * 2
    assert sorted(rest.texts + held.texts) == sorted(texts)
    assert not set(rest.texts) & set(held.texts)
    assert hold_out(documents, 0.25, seed=0)[1] == held != hold_out(documents, 0.25, seed=1)[1]
