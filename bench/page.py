"""Runs the benchmarks that docs/performance.md names, and writes their tables into it.

A table stands between `<!-- run: COMMAND -->` and `<!-- end -->`. `COMMAND # TITLE` takes only the
section of that title from the output, so one run can fill several places. The conclusions are
written by hand: read them again afterwards.
"""

from __future__ import annotations

import argparse
import hashlib
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "performance.md"
_OUTPUTS = ROOT / "build" / "performance"
_BLOCK = re.compile(r"(<!-- run: (.+?)(?: # (.+?))? -->\n)(?s:.*?)(<!-- end -->)")
_THREADS_AND_FORM = re.compile(r"(?<=\d) \((?:\d+|default)(?:, [\w ]+)?\)(?= *\|)")


def _output(command: str) -> str:
    saved = _OUTPUTS / f"{hashlib.sha256(command.encode()).hexdigest()[:16]}.md"
    if not saved.exists():
        print(command, flush=True)
        words = [sys.executable, *shlex.split(command)]
        saved.write_bytes(subprocess.check_output(words, cwd=ROOT))
    return saved.read_text("utf-8")


def _excerpt(output: str, title: str | None) -> str:
    if title:
        output = output.split(f"## {title}\n")[1].split("\n## ")[0]
    output = output[max(output.find("|"), 0) :]
    output = re.sub(r"\n(##|Chart:) .*\n", "", _THREADS_AND_FORM.sub("", output))
    return re.sub("-{4,}", "---", re.sub(" +", " ", output)).strip()


def filled(page: str, output_of: Callable[[str], str]) -> str:
    def fill(block: re.Match[str]) -> str:
        start, command, title, end = block.groups()
        excerpt = _excerpt(output_of(command), title)
        return f"{start}\n{excerpt}\n\n<sub>`python {command}`</sub>\n\n{end}"

    return _BLOCK.sub(fill, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep the last run's outputs")
    if not parser.parse_args().resume:
        shutil.rmtree(_OUTPUTS, ignore_errors=True)
    _OUTPUTS.mkdir(parents=True, exist_ok=True)
    for block in _BLOCK.finditer(PAGE.read_text("utf-8")):
        _output(block[2])
    # The page is read again, in case it was edited while the benchmarks ran.
    PAGE.write_text(filled(PAGE.read_text("utf-8"), _output), "utf-8")


if __name__ == "__main__":
    main()
