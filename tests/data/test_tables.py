import argparse
import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rnnfast._cli._input_flags import add_columns, add_encoding, read_options
from rnnfast._data.tables import read_table

ROLES = ("path", "text")
ROWS = [["a.wav", "one, two"], ["b.wav", 'say "三"; 四'], ["c.wav", "five"]]
CSV = 'path,text\na.wav,"one, two"\nb.wav,"say ""三""; 四"\nc.wav,five\n'
TSV = "".join(f"{path}\t{text}\n" for path, text in ROWS)
JSONL = "".join(json.dumps(dict(zip(ROLES, row, strict=True))) + "\n" for row in ROWS)
ARRAY = json.dumps([dict(zip(ROLES, row, strict=True)) for row in ROWS], indent=1)
NUMBERS = "--path-column 1 --text-column 2"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, content, flags=""):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    parser = argparse.ArgumentParser()
    add_columns(parser, ROLES)
    add_encoding(parser)
    return read_table(name, read_options(parser.parse_args(flags.split())), ROLES).rows


def written(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


SAME = {
    "clean": ("t.csv", CSV, ""),
    "bom-crlf": ("t.csv", "\ufeff" + CSV.replace("\n", "\r\n"), ""),
    "blank-rows": ("t.csv", "\n" + CSV.replace("\n", "\n\n , \n"), ""),
    "no-final-newline": ("t.csv", CSV[:-1], ""),
    "header-case": ("t.csv", CSV.replace("path,text", "PATH , Ｔext"), ""),
    "title": ("t.csv", "Recordings, May\n\n" + CSV, ""),
    "title-with-a-quote": ("t.csv", '"Best" recordings\n' + CSV, ""),
    "excel-sep-line": ("t.csv", "sep=;\n" + written([ROLES, *ROWS], delimiter=";"), ""),
    "pipes": ("t.txt", written([ROLES, *ROWS], delimiter="|"), ""),
    "all-quoted": ("t.csv", written([ROLES, *ROWS], quoting=csv.QUOTE_ALL), ""),
    "space-after-comma": ("t.csv", CSV.replace("wav,", "wav, "), ""),
    "trailing-commas": ("t.csv", CSV.replace("\n", ",,\n"), ""),
    "joined-files": ("t.csv", CSV.replace("c.wav", '\ufeff"path","text"\nc.wav'), ""),
    "reordered": ("t.csv", written([[b, "x", a] for a, b in [ROLES, *ROWS]]), ""),
    "other-names": ("t.csv", CSV.replace("text", "内容"), "--text-column 内容"),
    "name-and-number": ("t.csv", CSV.replace("text", "x"), "--text-column 2"),
    "gbk": ("t.csv", CSV.encode("gbk"), "--encoding gbk"),
    "raw-tsv": ("t.tsv", TSV, NUMBERS),
    "tabs-in-csv": ("t.csv", TSV, NUMBERS),
    "quoted-tsv": ("t.tsv", written(ROWS, delimiter="\t"), NUMBERS),
    "semicolons-no-header": ("t.csv", written(ROWS, delimiter=";"), NUMBERS),
    "numbers-and-header": ("t.csv", CSV, NUMBERS),
    "numbers-and-title": ("t.csv", "Recordings,\n" + CSV, NUMBERS),
    "told-of-header": ("t.tsv", "file\twords\n" + TSV, NUMBERS + " --header"),
    "json-array": ("t.json", ARRAY, ""),
    "json-array-on-a-line": ("t.json", ARRAY.replace("\n", ""), ""),
    "jsonl": ("t.jsonl", JSONL, ""),
    "jsonl-untidy": (
        "t.JSON",
        "\ufeff" + JSONL.replace("\n", "\r\n\n").replace("text", "Text"),
        "",
    ),
}


@pytest.mark.parametrize(("name", "content", "flags"), SAME.values(), ids=SAME)
def test_a_table_saved_otherwise_gives_the_same_rows(name, content, flags):
    assert [row.fields for row in read(name, content, flags)] == ROWS


FIELD = st.text('a中 ,;|"\t\n\u2028', max_size=6).map(lambda text: f"<{text}>")


@given(st.lists(st.lists(FIELD, min_size=2, max_size=2), min_size=1), st.sampled_from(",;|\t"))
def test_what_the_csv_module_writes_is_read_back(rows, separator):
    content = written([ROLES, *rows], delimiter=separator)
    # Among tabs or pipes, lines that each look like a row are rows, and their quotes are stray.
    records = (written([row], delimiter=separator).strip().split("\n") for row in rows)
    merged = [line for lines in records if lines[1:] for line in lines if line.strip()]
    assume(separator in ",;" or not merged or not all(separator in line for line in merged))
    assert [row.fields for row in read("t.csv", content)] == rows


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("first", ['"begins', '"Go," she said.'])
def test_stray_quotes_join_no_rows(separator, first):
    rows = [["a", first], ["b", "between"], ["c", 'ends"']]
    for title in ("", "A title\n"):
        content = title + "".join(f"{a}{separator}{b}\n" for a, b in [ROLES, *rows])
        assert [row.fields for row in read("t.tsv", content)] == rows


def test_stray_quotes_join_no_rows_of_a_ragged_list():
    rows = read("t.txt", 'a|"one\n\nb|two"\nc|three|\nd|four\n', NUMBERS)
    assert [row.fields[1] for row in rows] == ['"one', 'two"', "three", "four"]


def test_rows_know_their_lines_and_may_be_long():
    rows = read("t.csv", f'path,text\n\na,"x\ny"\nb,{"z" * 200_000}\n')
    assert [(row.line, len(row.fields[1])) for row in rows] == [(3, 3), (5, 200_000)]


def test_json_scalars_become_text():
    values = ["1", "1.0", "2.5", "true", "null", "NaN", '"a\\ud83d"']
    rows = read("t.jsonl", "".join(f'{{"path": "a", "text": {value}}}\n' for value in values))
    assert [row.fields[1] for row in rows] == ["1", "1", "2.5", "true", "", "", "a\ufffd"]


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("t.csv", CSV + "d.wav,six, seven\n", "", "t.csv, line 5 has 3 fields"),
        ("t.csv", "path,text,\nd.wav,six, seven,\n", "", "t.csv, line 2 has 4 fields"),
        ("t.json", ARRAY[:-2], "", "t.json, line 13 is not JSON"),
        ("t.json", ARRAY + "\n[]", "", "t.json, line 13 is not JSON"),
        ("t.csv", CSV, "--text-column text --text-column 2", "must be different columns"),
        ("t.csv", CSV + "d.wav\n", "", "t.csv, line 5 ends before the text"),
        ("t.csv", CSV + 'd.wav,"six\ne.wav,x\n', "", "t.csv, line 5: a quoted field"),
        ("t.csv", "path,text,text\na,b,c\n", "", "t.csv, line 1: 2 columns are named 'text'"),
        ("t.csv", CSV.encode("gbk"), "", r"t.csv is not utf-8 text \(line 3: .*--encoding"),
        ("t.csv", CSV, "--no-header", "give a number for --path-column"),
        ("t.csv", CSV, "--text-column 0", "count from 1"),
        ("t.csv", CSV, "--text-column 1", "must be different columns"),
        ("t.csv", " \n", "", "t.csv is empty"),
        ("t.tsv", TSV, "", "t.tsv has no header with 'path' and 'text' .*--text-column"),
        ("t.tsv", "A title\n" + TSV, NUMBERS, "t.tsv, line 1 ends before"),
        ("t.tsv", TSV + "d.wav\tsix\tseven\n", NUMBERS, "t.tsv, line 4 has 3 fields"),
        ("t.txt", "a;1,5\nb;2,5\n", NUMBERS, "t.txt can be cut at ',' or at ';'.*--separator"),
        ("t.xlsx", b"PK\3\4\xff", "", "save the sheet as CSV"),
        ("t.jsonl", JSONL + '{"path": "d', "", "t.jsonl, line 4 is not JSON"),
        ("t.jsonl", "[" * 100_000, "", "t.jsonl, line 1 is not JSON"),
        ("t.jsonl", JSONL + '{"path": "d"}', "", "t.jsonl, line 4 has no key 'text'"),
        ("t.jsonl", '{"path": "a", "text": ["b"]}', "", "line 1: 'text' must be one string"),
        ("t.jsonl", JSONL, NUMBERS, "--path-column must be one of the keys"),
        ("t.json", json.dumps(ROWS), "", "t.json, line 1 is not a JSON object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named(name, content, flags, message):
    with pytest.raises(ValueError, match=message):
        read(name, content, flags)


def test_the_separator_can_be_given():
    rows = read("t.txt", "a;1,5\nb;2,5\n", NUMBERS + " --separator semicolon")
    assert [row.fields for row in rows] == [["a", "1,5"], ["b", "2,5"]]


def test_text_in_unnamed_columns_is_reported():
    with pytest.warns(UserWarning, match="no name are ignored.*1 of the rows, such as line 3"):
        rows = read("t.csv", "path,text,,\na,one,,\nb,two, spilt,\n")
    assert [row.fields for row in rows] == [["a", "one"], ["b", "two"]]
    assert read("t.csv", "path,x,\na,one,two\n", "--text-column 3")[0].fields == ["a", "two"]


def test_the_records_of_an_array_know_their_lines():
    assert [row.line for row in read("t.json", ARRAY)] == [2, 6, 10]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "body,path,title\ntwo,a,one\nfour,b,\n"),
        (
            "t.json",
            '[{"body": "two", "path": "a", "title": "one"}, '
            '{"body": "four", "path": "b", "title": null}]',
        ),
    ],
)
def test_text_columns_are_joined_in_the_order_given(name, content):
    rows = read(name, content, "--text-column title --text-column body")
    assert [row.fields for row in rows] == [["a", "one two"], ["b", "four"]]


def test_quoted_pipes_in_every_row():
    rows = read("t.txt", 'a|"good|great"\nb|"bad|awful"\n', NUMBERS)
    assert [row.fields[1] for row in rows] == ["good|great", "bad|awful"]


def test_a_stray_quote_before_a_trailing_pipe():
    rows = read("t.txt", 'a|"one\nb|two|\nc|three"\nd|four\n', NUMBERS)
    assert [row.fields[1] for row in rows] == ['"one', "two", 'three"', "four"]


def test_quotes_are_real_where_a_row_needs_them():
    rows = read("t.txt", 'a|"Home\nWork | Sport"\nb|"x|y"\n', NUMBERS)
    assert [row.fields[1] for row in rows] == ["Home\nWork | Sport", "x|y"]
