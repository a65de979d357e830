import io

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from rnnfast._cli.text._confusion import confusion_matrix

COUNTS = np.array([[3, 1], [0, 2]])
pytestmark = pytest.mark.filterwarnings("error:Glyph")


@pytest.fixture
def system_fonts(monkeypatch):
    """Empty, whatever this computer has. matplotlib keeps its own fonts."""
    own = [entry for entry in font_manager.fontManager.ttflist if "mpl-data" in entry.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    return paths


def drawn_labels(labels):
    figure = confusion_matrix(COUNTS, labels)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes[0].get_yticklabels()


def write_font(path, character):
    builder = FontBuilder(1000, isTTF=True)
    names = [".notdef", "glyph"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord(character): "glyph"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Tiny", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


def test_rows_are_true_classes_and_labels_are_not_maths():
    labels = [r"$\nosuch$", "a_b"]
    assert [label.get_text() for label in drawn_labels(labels)] == labels
    cells = confusion_matrix(COUNTS, labels).axes[0].texts
    assert {c.get_position(): c.get_text() for c in cells} == {
        (0, 0): "3",
        (1, 0): "1",
        (1, 1): "2",
    }


def test_a_missing_font_is_named_and_no_box_is_drawn(system_fonts):
    with pytest.warns(UserWarning, match="no installed font has '股'.*Noto Sans CJK SC"):
        assert [label.get_text() for label in drawn_labels(["a", "A股"])] == ["a", "class 2"]


def test_a_font_installed_since_matplotlib_looked_is_used(system_fonts, tmp_path):
    write_font(tmp_path / "tiny.ttf", "股")
    (tmp_path / "damaged.ttf").write_text("no font")
    system_fonts += map(str, tmp_path.iterdir())
    label = drawn_labels(["a", "A股"])[1]
    assert (label.get_text(), label.get_fontfamily()) == ("A股", ["DejaVu Sans", "Tiny"])
