"""Sort Chinese texts into topics: first with their labels, and then without them."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_predict

import rnnfast as rf

# A language model made up these sentences and their labels. They are not real news.
SENTENCES = Path(__file__).with_name("sentences.tsv")


def font_for(text: str) -> font_manager.FontProperties | None:
    """Return an installed font that has every character, as matplotlib's own have no Chinese."""
    for path in [font_manager.findfont("DejaVu Sans"), *sorted(font_manager.findSystemFonts())]:
        try:
            font = font_manager.get_font(path)
        except (OSError, RuntimeError):
            continue
        # The font Last Resort claims every character, but draws only boxes.
        is_real = "lastresort" not in font.family_name.lower().replace(" ", "")
        if is_real and all(font.get_char_index(ord(character)) for character in text):
            return font_manager.FontProperties(fname=path)
    return None


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", nargs="?", default=SENTENCES, help="with columns text and label")
parser.add_argument("--columns", nargs=2, type=int, help="of the text and the label, from 1")
parser.add_argument("--folds", type=int, default=6)
parser.add_argument("--plot", default="topics.png")
args = parser.parse_args()

text_column, label_column = (
    [number - 1 for number in args.columns] if args.columns else (None, None)
)
try:
    corpus = rf.text.read_corpus(args.table, text_column=text_column, label_column=label_column)
except (OSError, ValueError) as error:
    parser.error(f"{error}\nFor a table without the names text and label, give --columns.")
topics, truth = np.unique(corpus.labels, return_inverse=True)

# Each text is classified by a model that was trained on the other folds.
predicted = cross_val_predict(rf.text.TextClassifier(), corpus.texts, truth, cv=args.folds)
commonest = np.bincount(truth).max() / len(truth)
print(f"Accuracy: {np.mean(predicted == truth):.3f}, against {commonest:.3f} for one fixed answer")
classifier = rf.text.TextClassifier().fit(corpus.texts, corpus.labels)
for topic, terms in classifier.top_terms(6).items():
    print(f"  {topic}: {' '.join(terms)}")

# The classifier chose its terms by the labels, so clustering needs vectors of its own.
rows = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2).fit_transform(corpus.texts)
# Short texts share few terms, so they are compared along the main directions of the corpus.
vectors = TruncatedSVD(3 * len(topics), random_state=0).fit_transform(rows)
centers, clusters, _ = rf.kmeans(vectors, len(topics), spherical=True, n_init=10, seed=0)
print(f"Adjusted Rand index: {adjusted_rand_score(truth, clusters):.3f}, against 0 for chance")
for number, typical in enumerate((vectors @ centers.T).argmax(0), 1):
    print(f"  cluster {number}: {corpus.texts[typical][:40]}")

numbers = range(1, len(topics) + 1)
font = font_for("".join(topics))
if font is None:
    print("No font has these labels, so the plot numbers them. Noto Sans CJK SC has Chinese.")
    print(*(f"topic {number}: {topic}" for number, topic in enumerate(topics, 1)), sep=", ")
names = topics if font else [f"topic {number}" for number in numbers]
as_text = {"fontproperties": font, "parse_math": False}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for axes, found, columns in [(left, predicted, names), (right, clusters, numbers)]:
    counts = np.zeros((len(topics), len(topics)), int)
    np.add.at(counts, (truth, found), 1)
    # The colours stop short of dark blue, so that the counts stay legible.
    axes.imshow(counts, cmap="Blues", vmax=1.6 * counts.max(), aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, count, ha="center", va="center")
    axes.set_xticks(range(len(topics)), columns, **as_text)
    axes.set_yticks(range(len(topics)), names, **as_text)
left.tick_params("x", labelrotation=90)
left.set(title="Classified, by cross-validation", xlabel="predicted topic", ylabel="true topic")
right.set(title="Clustered, without the labels", xlabel="cluster")
figure.savefig(args.plot, dpi=150)
print(f"Wrote {args.plot}")
