import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("book.txt").write_text("It was a dark night, and the wind was up.\n" * 100)
    namespace = {}
    for example in EXAMPLE.findall(text_of(page)):
        exec(compile(example, page.name, "exec"), namespace)


def test_links_between_pages_lead_somewhere():
    targets = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text_of(page))
    ]
    assert [target for target in targets if not target.exists()] == []
