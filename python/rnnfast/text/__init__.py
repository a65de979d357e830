"""Text classification, in Chinese or English, with a K-means RBF network. See docs/text.md."""

from rnnfast._base import extras

extras.require_extra("text")

from rnnfast.text._classifier import TextClassifier  # noqa: E402

__all__ = ["TextClassifier"]


def __dir__() -> list[str]:
    return __all__
