import re

import page

from support import ROOT

OUTPUT = """A machine.

## first

| Row    |      ms |
| ------ | ------: |
| LSTM(1) | 2.5 (2, in the loop) |

Geometric mean: 2×.

## second

| Row | 97.7 (97.6 to 97.8) |

Chart: chart.png
"""


def test_each_block_gets_its_section_and_the_prose_stays():
    blocks = [
        f"<!-- run: a.py -x # {title} -->\nold\n<!-- end -->" for title in ("second", "first")
    ]
    text = page.filled("\nProse.\n".join(blocks), {"a.py -x": OUTPUT}.get)
    second, first = text.split("\nProse.\n")
    assert "-->\n\n| Row | 97.7 (97.6 to 97.8) |\n\n<sub>`python a.py -x`</sub>" in second
    assert (
        "| Row | ms |\n| --- | ---: |\n| LSTM(1) | 2.5 |\n\nGeometric mean: 2×.\n\n<sub>" in first
    )
    assert page.filled(text, {"a.py -x": OUTPUT}.get) == text


def test_the_headlines_are_those_of_the_tables():
    text = page.PAGE.read_text("utf-8")
    for suite in ("inference", "training", "cells"):
        mean = re.search(rf"(?s)# {suite} -->.*?Geometric mean: ([\d.]+)×", text)[1]
        for prose in (text.split("<!--")[0], (ROOT / "README.md").read_text("utf-8")):
            assert f"{float(mean):.1f}×" in prose
