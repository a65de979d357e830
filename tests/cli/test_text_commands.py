import contextlib
import csv
import io
import json
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import classification_report
from sklearn.svm import LinearSVC

import rnnfast as rf
from rnnfast._cli import _main
from rnnfast._cli.text import _confusion, _options, compare
from rnnfast.text import TextClassifier

TOPICS = {
    "体育": ["足球", "比赛", "冠军", "球队", "教练", "篮球"],
    "=财经": ["股票", "银行", "市场", "基金", "利率", "投资"],
    "-1": ["电脑", "软件", "网络", "芯片", "程序", "手机"],
}
TRAIN = "text train train.csv --tokens words --quiet"


def corpus(seed, size, ending, noise=0):
    """Every `noise`th document has the words of another class."""
    random, labels = np.random.default_rng(seed), list(TOPICS)
    rows = []
    for n in range(size):
        topic = labels[(n + (noise > 0 and n % noise == 0)) % 3]
        words = random.choice(TOPICS[topic], 4)
        rows.append(("，".join(words) + ending * (n + 1), labels[n % 3]))
    return rows


TRAINING, TEST = corpus(0, 36, "。"), corpus(1, 20, "！", noise=4)
TEXTS, LABELS = map(list, zip(*TEST, strict=True))


def write_csv(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_csv(folder / "train.csv", TRAINING)
    with contextlib.chdir(folder), contextlib.redirect_stdout(None):
        assert _main.main(f"{TRAIN} -o model".split()) == 0
    return folder / "model"


@pytest.fixture
def trained(shell, model_file):
    write_csv("train.csv", TRAINING)
    write_csv("test.csv", TEST)
    return rf.load(shutil.copy(model_file, "model"))


def test_training_is_the_librarys(shell, trained):
    expected = TextClassifier(tokens="words", random_state=0).fit(*zip(*TRAINING, strict=True))
    np.testing.assert_array_equal(trained.predict_proba(TEXTS), expected.predict_proba(TEXTS))
    write_csv("train.csv", TRAINING + TRAINING[:2])
    result = shell.json(f"{TRAIN} -o model --n-features 7")
    assert (result["documents"], result["duplicates"], result["features"]) == (38, 2, 7)
    assert result["labels"] == sorted(TOPICS)


def test_each_flag_reaches_its_argument(shell):
    Path("words").write_text("云计算 3 n\n", "utf-8")
    given = (
        "text train d -o m --preset paper --tokens chars --ngrams 2 3 --user-words words --seed 4 "
        "--stop-language en --stop-filter bloom --n-features all --selection pointwise --alpha 2 "
        "--n-centers 9 --centers random --no-direct --class-weight none"
    )
    expected = dict(preset="paper", tokens="chars", ngrams=(2, 3), user_words=["云计算"])  # noqa: C408
    expected |= {"stop_words": "en", "stop_filter": "bloom", "n_features": None, "alpha": 2}
    expected |= {"selection": "pointwise", "n_centers": 9, "centers": "random", "direct": False}
    expected |= {"class_weight": None, "random_state": 4}
    parameters = _options.classifier(_main.build_parser().parse_args(given.split())).get_params()
    assert {name: parameters[name] for name in expected} == expected


def test_word_lists_have_their_own_encoding(shell, trained):
    Path("gbk.csv").write_bytes(Path("train.csv").read_text("utf-8").encode("gbk"))
    Path("stop").write_text("足球 \n", "utf-8-sig")
    shell.output("text train gbk.csv --quiet --tokens words -o m --encoding gbk --stop-words stop")
    assert set(trained.vocabulary_) - set(rf.load("m").vocabulary_) == {"足球"}


def test_eval_agrees_with_scikit_learn(shell, trained):
    predicted = trained.predict(TEXTS)
    expected = classification_report(LABELS, predicted, output_dict=True)
    result = shell.json("text eval model test.csv")
    assert result["accuracy"] == expected["accuracy"] == 0.75
    assert result["macro_f1"] == pytest.approx(expected["macro avg"]["f1-score"])
    for label, row in zip(result["classes"], result["confusion"], strict=True):
        assert list(result["classes"][label].values()) == list(expected[label].values())
        taken_for = [p for p, true in zip(predicted, LABELS, strict=True) if true == label]
        assert row == [taken_for.count(other) for other in result["classes"]]
    lines = shell.output("text eval model test.csv").splitlines()
    widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in x) for x in lines[:4]}
    assert len(widths) == 1 and lines[-1] == "accuracy 75.00%"


@pytest.mark.filterwarnings("always::UserWarning")
def test_documents_on_both_sides_and_new_classes_are_reported(shell, trained):
    write_csv("test.csv", [*TEST, (" ".join(TRAINING[0][0]), "new")])
    for command in ("eval model test.csv", "compare train.csv --test test.csv --method linear-svc"):
        status, _, err = shell.run(f"text {command}")
        assert status == 0 and "count as errors: ['new']" in err
        assert "holds 1 of the 21 documents to score, such as test.csv:22," in err


def test_a_model_from_python_may_have_numbers_for_labels(shell, trained):
    rows = [(text, 8 + list(TOPICS).index(label)) for text, label in TRAINING]
    rf.save(TextClassifier().fit(*zip(*rows, strict=True)), "model")
    write_csv("test.csv", rows)
    result = shell.json("text eval model test.csv")
    assert (result["accuracy"], list(result["classes"])) == (1, ["8", "9", "10"])


@pytest.mark.filterwarnings("ignore:no known term")
def test_predictions_stay_text_in_a_spreadsheet(shell, trained):
    texts = ["=股票+基金", " @足球\n比赛", "-软件", "＋", ""]
    write_csv("+new.csv", [(text, "x") for text in texts])
    predictions = shell.json("text predict model +new.csv")["predictions"]
    assert [row["label"] for row in predictions] == trained.predict(texts).tolist()
    assert [row["probability"] for row in predictions] == list(trained.predict_proba(texts).max(1))
    printed = shell.output("text predict model +new.csv")
    sources, labels, _, cells = zip(*list(csv.reader(io.StringIO(printed)))[1:], strict=True)
    assert cells == ("'=股票+基金", "'@足球 比赛", "'-软件", "'＋", "")
    assert (sources[0], labels[:3]) == ("'+new.csv:2", ("'=财经", "体育", "-1"))
    assert shell.output("text predict model +new.csv -o out.csv") == ""
    assert Path("out.csv").read_bytes() == printed.encode("utf-8-sig")


@pytest.mark.filterwarnings("always::UserWarning")
def test_predict_counts_the_documents_with_no_known_term(shell, trained):
    shell.output(f"{TRAIN} -o model --n-features 1")  # the other terms are still known
    Path("new").write_text("足球\nzebra\n股票\n电脑\n鲸鱼", "utf-8")
    status, out, err = shell.run("text predict model new --format lines --json")
    assert (status, json.loads(out)["unknown"]) == (0, 2)
    assert "no known term in 2 of the 5 documents, such as new:2:" in err


def test_training_shows_that_it_is_working(shell, trained, monkeypatch):
    assert shell.run("text train train.csv -o m")[2] == "rnnfast: training on 36 documents\n"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "training on 36 documents [00:00]" in shell.run("text train train.csv -o m")[2]
    shell.output(f"{TRAIN} -o model")


@pytest.mark.parametrize(
    ("flags", "direct"), [("", True), ("--preset paper", False), ("--preset paper --direct", True)]
)
def test_the_papers_networks_have_no_direct_weights(shell, trained, monkeypatch, flags, direct):
    networks = []
    monkeypatch.setattr(
        "rnnfast._cli.text._experiment._classifier",
        lambda _, made: networks.append(made) or LinearSVC(),
    )
    out = shell.output(f"text compare train.csv --method rbf-kmeans {flags}")
    assert [network.direct for network in networks] == [direct]
    assert ("no direct weights" in out) != direct


@pytest.mark.parametrize("command", ["train d", "predict model d"])
@pytest.mark.posix
def test_an_output_never_replaces_a_document_in_a_folder(shell, trained, command):
    for path in map(Path, ("d/a/1", "d/a/2", "d/b/1", "d/b/2")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("足球", "utf-8")
    Path("link").symlink_to("d/b/1")
    for output in ("d/b/1", "link"):
        assert "and an input: name another" in shell.error(f"text {command} -o {output}")
    assert Path("d/b/1").read_text("utf-8") == "足球"


def test_stdin_has_a_document_a_line(trained):
    done = subprocess.run(
        [sys.executable, "-m", "rnnfast", "text", "predict", "model", "--json", "--encoding=gbk"],
        input="足球，比赛\r\n\r\n股票".encode("gbk"),
        capture_output=True,
        check=True,
    )
    found = [(row["source"], row["label"]) for row in json.loads(done.stdout)["predictions"]]
    assert found == [("stdin:1", "体育"), ("stdin:3", "=财经")]


def test_terms_and_nearest(shell, trained):
    terms = shell.json("text terms model --top 2")["terms"]
    assert all(len(set(terms[label]) & set(words)) == 2 for label, words in TOPICS.items())
    assert ", ".join(terms["体育"]) in shell.output("text terms model")
    write_csv("d.csv", [("股票", "x"), ("足球，教练", "x"), ("足球\x1b", "x")])
    found = shell.json("text nearest model d.csv --query 足球")["nearest"]
    assert [row["source"] for row in found] == ["d.csv:4", "d.csv:3"]
    Path("query").write_text("足球", "utf-8")
    lines = shell.output("text nearest model d.csv --query-file query --top 1").splitlines()
    assert lines[1:] == [" 1.000  d.csv:4  足球"]


@pytest.mark.filterwarnings("always::UserWarning")
def test_compare_scores_each_method_on_the_same_features(shell, trained, monkeypatch):
    monkeypatch.setattr("rnnfast._cli.text._experiment._MAX_REPEATS", 1)
    result = shell.json("text compare train.csv --test test.csv --tokens words --quiet")
    texts, labels = zip(*TRAINING, strict=True)
    svc = LinearSVC().fit(trained.transform(texts), labels)
    assert list(result["methods"]) == ["mlp", "rbf-all", "rbf-random", "rbf-kmeans", "linear-svc"]
    assert {m["accuracy"] for m in result["methods"].values()} == {
        svc.score(trained.transform(TEXTS), LABELS)
    }
    monkeypatch.setattr(compare, "_MAX_DOCUMENTS_AS_CENTERS", 10)
    _, out, err = shell.run("text compare train.csv")
    assert out.startswith("27 training and 9 test") and "every document" not in out
    assert "rbf-all is left out" in err


def test_the_rbf_networks_differ_only_in_their_centres():
    from rnnfast._cli.text._experiment import _classifier

    network = rf.RBFClassifier(7, alpha=3)
    for method, centers in {"all": "all", "random": "random", "kmeans": "per_class"}.items():
        made = _classifier(f"rbf-{method}", network)
        assert (made.centers, made.alpha) == (centers, 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train train.csv -o train.csv", "both the model and an input"),
        ("train train.csv -o text.txt --stop-words text.txt", "both the model and an input"),
        ("train missing -o model", "missing: No such file"),
        ("train one.csv -o model", "one.csv has only the class 'x'"),
        ("train train.csv -o model --n-features 0", "--n-features must"),
        ("train train.csv -o model --n-centers -1", "--n-centers must"),
        ("train missing -o model --n-features many", "must be a count or all"),
        ("compare missing --alpha 0", "--alpha must"),
        ("compare missing --preset paper --n-centers 0", "--n-centers 0 needs --direct"),
        ("predict model new.xlsx --encoding-errors replace", "not plain text: save it as CSV"),
        ("predict model test.csv -o out.xlsx", "end its name in .csv"),
        ("train train.csv -o model --ngrams 3 1", "--ngrams"),
        ("train train.csv -o model --seed -1", "--seed must"),
        ("train train.csv -o model --stop-language xx", "--stop-language must"),
        ("eval layer test.csv", "layer holds a saved GRU"),
        ("eval model one.csv", "one.csv has none of the model's classes"),
        ("eval model test.csv --plot c.jpg", "--plot must end in"),
        ("predict model test.csv -o test.csv", "both the output and an input"),
        ("terms model --top 0", "--top must"),
        ("nearest model test.csv --query unknown", "none of the model's terms"),
        ("compare train.csv --holdout 1", "--holdout must"),
        ("compare train.csv --holdout 0.001", "too few documents"),
    ],
)
def test_a_mistake_is_one_line(shell, trained, command, message):
    write_csv("one.csv", [("a", "x"), ("b", "x")])
    rf.save(rf.GRU(1, 1), "layer")
    assert message in shell.error(f"text {command}")


def test_a_plot_of_too_many_classes_is_refused(shell, trained, monkeypatch):
    monkeypatch.setattr(_confusion, "MAX_CLASSES", 2)
    assert "up to 2 classes, not 3" in shell.error("text eval model test.csv --plot c.png")


@pytest.mark.filterwarnings("ignore:no installed font")
def test_eval_draws_the_matrix(shell, trained):
    assert shell.run("text eval model test.csv --plot c.png")[0] == 0
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
