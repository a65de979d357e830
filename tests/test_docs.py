import re
from pathlib import Path

import pytest

from support import ROOT, examples_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The CUDA page's run with that back end's tests.
CPU_PAGES = [page for page in PAGES if examples_of(page) and page.name != "cuda.md"]


@pytest.mark.parametrize("page", CPU_PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("book.txt").write_text("It was a dark night, and the wind was up.\n" * 100)
    namespace = {}
    for example in examples_of(page):
        exec(compile(example, page.name, "exec"), namespace)


def test_links_between_pages_lead_somewhere():
    targets = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    ]
    assert [target for target in targets if not target.exists()] == []
