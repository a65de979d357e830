import csv
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf
from rnnfast.text import _encoders

pytestmark = pytest.mark.filterwarnings("default::UserWarning")
SIZES, MEANS = [50, 30, 20], np.array([[0, 0, 0], [9, 0, 3], [0, 9, 6]])
TRUTH = np.repeat([1, 2, 3], SIZES)
X = MEANS[TRUTH - 1] + np.random.default_rng(0).normal(0, 0.3, (100, 3))
TOPICS = [
    ["足球", "比赛", "冠军", "球队"],
    ["股票", "银行", "基金", "利率"],
    ["电脑", "软件", "芯片", "手机"],
]


def write(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def read(name):
    with Path(name).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def documents(shell):
    rng = np.random.default_rng(0)
    texts = ["，".join(rng.choice(TOPICS[topic - 1], 12)) for topic in TRUTH]
    rows = zip((f"00{n}" for n in range(100)), texts, TRUTH, strict=True)
    write("news.csv", [("key", "text", "label"), *rows])


def test_a_table_gets_its_k_labels_and_plot(shell):
    write("t.csv", [("name", *"xyz"), *((f"=n{n}", *row) for n, row in enumerate(X))])
    result = shell.json("cluster t.csv --id-column name -o out.csv --plot p.png")
    assert [tried["k"] for tried in result["tries"]] == list(range(2, 11))
    assert [cluster["size"] for cluster in result["clusters"]] == SIZES
    np.testing.assert_allclose([c["center"] for c in result["clusters"]], MEANS, atol=0.2)
    rows = read("out.csv")
    assert [int(row["cluster"]) for row in rows] == TRUTH.tolist() and rows[1]["id"] == "'=n1"
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_columns_of_other_units(shell):
    np.save("x", np.column_stack([X, np.ones(100)]) * [1000, 1, 1, 1])
    assert "give --standardize" in shell.run("cluster x.npy -k 3")[2]
    clusters = shell.json("cluster x.npy -k 3 --standardize")["clusters"]
    assert [cluster["size"] for cluster in clusters] == SIZES
    assert clusters[1]["center"][0] == pytest.approx(9000, abs=200)


@pytest.mark.parametrize("flags", ["-k 1", "-k 2,3 --columns 1", "-k 99-120 --columns 2 3"])
def test_any_shape_is_drawn(shell, flags):
    np.save("x", X.astype(np.float16))
    assert "silhouette" in shell.output(f"cluster x.npy {flags} --plot p.svg")
    assert Path("p.svg").stat().st_size


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("x.npy -k 0", "must be like 8"),
        ("x.npy -k 2-9999999", "at most 200"),
        ("x.npy -k 101", "only 100"),
        ("x.npy --columns 4", "from 1 to 3"),
        ("x.npy -o x.npy", "both the output and an input"),
        ("nan.npy", "row 0"),
        ("objects.npy", "not a .npy file of numbers"),
        ("text.txt", "no rows of numbers"),
    ],
)
def test_a_fault_is_one_line(shell, command, message):
    for name, array in ("x", X), ("nan", X * np.nan), ("objects", X.astype(object)):
        np.save(name, array)
    assert message in shell.error(f"cluster {command}")


def test_documents_get_their_k_terms_and_typical_ones(shell, documents):
    result = shell.json("text cluster news.csv -k 2-5 --id-column key -o out.csv --quiet --top 4")
    assert [sorted(cluster["terms"]) for cluster in result["clusters"]] == [*map(sorted, TOPICS)]
    rows = read("out.csv")
    assert [int(row["cluster"]) for row in rows] == TRUTH.tolist() and rows[7]["id"] == "007"
    cluster_of = {row["source"]: int(row["cluster"]) for row in rows}
    for cluster in result["clusters"]:
        assert [cluster_of[d["source"]] for d in cluster["typical"]] == [cluster["cluster"]] * 3


def test_a_document_with_no_shared_term_is_in_no_cluster(shell):
    Path("lines").write_text("red fox\nred hen\nunique\nblue sky\nblue sea\nblue jay\n")
    status, out, err = shell.run("text cluster lines --format lines -k 2 -o out.csv --plot p.png")
    assert status == 0 and "1 of the 6" in err and "cluster 1, 3 documents: blue\n" in out
    assert [row["cluster"] for row in read("out.csv")] == ["2", "2", "", "1", "1", "1"]
    assert "--format lines" in shell.error("text cluster lines")


def test_predict_gives_ids_and_the_best_labels(shell, documents):
    shell.output("text train news.csv -o model --quiet")
    shell.output("text predict model news.csv --id-column key --top 9 -o out.csv")
    row = read("out.csv")[7]
    labels, probabilities = rf.load("model").predict_top([row["text"]])
    assert row["id"] == "007" and "label_4" not in row
    assert [row["label"], row["label_2"], row["label_3"]] == labels[0].tolist()
    assert float(row["probability_2"]) == pytest.approx(probabilities[0, 1], abs=1e-4)
    assert "needs a table" in shell.error("text predict model . --id-column key")
    assert "does not apply" in shell.error("text predict model news.csv --encoder any")


def test_the_commands_take_an_encoder(shell, documents, monkeypatch):
    names = []

    def loaded(name):
        names.append(name)
        return lambda texts: [[1 + sum(map(t.count, words)) for words in TOPICS] for t in texts]

    monkeypatch.setattr(_encoders, "_loaded", loaded)
    shell.output("text train news.csv -o model --quiet --encoder first --n-centers 3")
    assert rf.load("model").encoder == "first"
    shell.output("text predict model news.csv --encoder moved")
    assert names[-1] == "moved"
    clusters = shell.json("text cluster news.csv -k 3 --encoder third --quiet")["clusters"]
    assert names[-1] == "third" and [cluster["size"] for cluster in clusters] == SIZES
