from pathlib import Path

import pytest


@pytest.mark.parametrize("unit", ["char", "word"])
@pytest.mark.parametrize(
    ("save", "flags"),
    [
        pytest.param(lambda text: text.encode("utf-8-sig"), "", id="bom"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode(), "", id="crlf"),
        pytest.param(lambda text: text.replace("\n", "\r").encode(), "", id="cr"),
        pytest.param(lambda text: text[:-1].encode(), "", id="no-final-newline"),
        pytest.param(lambda text: text.encode("gbk"), "--encoding gbk", id="gbk"),
        pytest.param(lambda text: text.encode("utf-16"), "--encoding utf-16", id="utf-16"),
        pytest.param(lambda text: text.encode("utf-16"), "--encoding utf-16-le", id="le-with-bom"),
        pytest.param(lambda text: b"\xff\0" + text.encode(), "--encoding-errors ignore", id="bad"),
    ],
)
def test_a_file_saved_otherwise_gives_the_same_model(shell, unit, save, flags):
    Path("saved.txt").write_bytes(save(shell.text))
    shell.output(f"{shell.train} text.txt -o clean --unit {unit}")
    shell.output(f"{shell.train} saved.txt -o saved --unit {unit} {flags}")
    assert Path("saved").read_bytes() == Path("clean").read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("中文的句子".encode("gbk"), "--encoding"),
        ("plain".encode("utf-16"), "--encoding"),
        ("plain".encode("utf-16-le"), "--encoding"),
        ("plain".encode("utf-16-be"), "--encoding"),
        (b"", "is empty"),
        ("\ufeff \r\n".encode(), "is empty"),
    ],
)
def test_every_command_names_a_file_that_it_cannot_read(shell, model, content, message):
    Path("bad.txt").write_bytes(content)
    for command in (
        f"{shell.train} bad.txt -o model",
        f"{shell.train} text.txt -o model --valid bad.txt",
        "lm eval model bad.txt",
        "demo bad.txt",
    ):
        error = shell.error(command)
        assert "bad.txt" in error and message in error


def test_replace_gets_past_damage(shell, model):
    Path("damaged.txt").write_bytes(b"the \xff fox\0\n")
    result = shell.json("lm eval model damaged.txt --encoding-errors replace")
    assert (result["tokens"], result["unknown"]) == (11, 2)


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_named(shell, encoding):
    assert f"--encoding {encoding} is not" in shell.error(f"demo text.txt --encoding {encoding}")


def test_a_folder_or_a_few_words_are_refused(shell):
    assert ".: Is a directory" in shell.error("demo .")
    Path("short.txt").write_text("a")
    assert "short.txt: the text is too short" in shell.error("demo short.txt")
