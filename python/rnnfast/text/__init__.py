"""Text classification, in Chinese or English, with a K-means RBF network. See docs/text.md."""

from rnnfast import _extras

for _module in ("sklearn", "rjieba", "opencc", "stopwordsiso", "rbloom"):
    _extras.require(_module, "text")

from rnnfast.text._classifier import TextClassifier  # noqa: E402

__all__ = ["TextClassifier"]
