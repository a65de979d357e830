import re
from pathlib import Path

import pytest

from support import PAGES, examples_of

# Those of the CUDA and MPI pages run with their own tests.
CPU_PAGES = [page for page in PAGES if examples_of(page) and page.stem not in ("cuda", "mpi")]


@pytest.mark.parametrize("page", CPU_PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("book.txt").write_text("It was a dark night, and the wind was up.\n" * 100)
    namespace = {}
    for example in examples_of(page):
        exec(compile(example, page.name, "exec"), namespace)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_no_code_that_the_tests_would_miss(page):
    languages = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)[::2]
    compiled = {"c", "cpp", "cmake"} if page.stem == "c-library" else set()
    assert set(languages) <= {"python", "sh", "text"} | compiled
    for line in "".join(examples_of(page, "sh")).replace("\\\n", "").splitlines():
        assert re.match(r"(mpiexec -n 2 )?rnnfast |#|$", line)
