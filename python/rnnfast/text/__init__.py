"""Text classification, in Chinese or English, with a K-means RBF network.

`read_corpus` reads labelled documents from files, and `TextClassifier` learns from them. Both need
the `text` extra. Any other name is for the commands.
"""

from rnnfast._base import extras

extras.require_extra("text")

from rnnfast._data.documents import Documents  # noqa: E402
from rnnfast.text._classifier import TextClassifier  # noqa: E402
from rnnfast.text._clustering import UnlabelledTexts as UnlabelledTexts  # noqa: E402
from rnnfast.text._read_corpus import read_corpus  # noqa: E402

__all__ = ["Documents", "TextClassifier", "read_corpus"]


def __dir__() -> list[str]:
    return __all__
