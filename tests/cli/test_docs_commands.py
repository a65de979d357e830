"""The docs' command lines run as they are written, on tiny files of the names that they use."""

import glob
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile

from mpi_support import on_two_ranks
from support import PAGES, examples_of, normal

pytestmark = pytest.mark.filterwarnings("default::UserWarning")
TOPICS = {
    "体育": ["足球", "比赛", "冠军", "球队", "教练"],
    "财经": ["港股", "回调", "银行", "基金", "利率"],
}
# Added to a command, to keep it short.
BRIEFLY = {"lm train": "--epochs 1", "speech train": "--epochs 1", "bench": "--seconds 0.01"}


def commands_of(page):
    script = "".join(examples_of(page, "sh")).replace("\\\n", "")
    return re.findall(r"^(mpiexec -n 2 )?rnnfast ([^#\n]+)", script, re.MULTILINE)


def write(path, content, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content, encoding)


@pytest.fixture
def files(shell):
    for name in ("book", "other", "train", "valid", "test"):
        write(f"{name}.txt", "It was a dark night, and the wind was up.\n" * 20)
    rng = np.random.default_rng(0)
    rows = [("，".join(rng.choice(TOPICS[topic], 6)), topic) for topic in [*TOPICS] * 12]
    for index, (text, topic) in enumerate(rows):
        for corpus in ("corpus", "fudan3"):
            split = "train" if index < 16 else "test"
            write(f"{corpus}/{split}/{topic}/{index}.txt", text, "gb18030")
    write("new/document.txt", rows[0][0])
    write("test.tsv", "".join(f"{text}\t{topic}\n" for text, topic in rows))
    for name in ("news", "archive"):
        write(f"{name}.csv", "text,label\n" + "".join(f"{text},{topic}\n" for text, topic in rows))
    soundfile.write("new/clip.wav", 0.1 * normal(4000), 8000)
    for name in ("clips", "train", "test"):
        write(f"{name}.csv", "path,text\n" + "new/clip.wav,GO ON\n" * 4)
    table = rng.integers(18, 70, (30, 3))
    write("customers.csv", "id,age,income\n" + "".join(f"{a},{b},{c}\n" for a, b, c in table))
    np.save("vectors.npy", rng.normal(size=(60, 4)))
    write("lexicon.txt", "GO\nON\n")


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order(page, shell, files):
    for launcher, command in commands_of(page):
        flags = next((flags for start, flags in BRIEFLY.items() if command.startswith(start)), "")
        words = shlex.split(f"{command} {flags}")
        words = [name for word in words for name in glob.glob(word) or [word]]  # noqa: PTH207
        if launcher:
            done = on_two_ranks("-m", "rnnfast", *words)
            status, err = done.returncode, done.stderr
        else:
            status, _, err = shell.run(shlex.join(words))
        assert status == 0, f"{command}\n{err}"
