from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf


def test_convert_writes_what_eval_runs(shell, model):
    converted = shell.json("convert model -o small --precision int8")
    assert converted["bytes"] == Path("small").stat().st_size < converted["original_bytes"] / 2
    full, narrow, stored = (
        shell.json(f"lm eval {which} text.txt")["bits_per_token"]
        for which in ("model", "--precision int8 model", "small")
    )
    assert full != narrow == stored == pytest.approx(full, abs=0.02)
    sample = "lm sample --seed 0 --length 30"
    assert shell.output(f"{sample} small") == shell.output(f"{sample} model --precision int8")


def test_training_in_bfloat16(shell, model):
    narrow = shell.json(f"{shell.train} text.txt -o narrow --precision bfloat16")
    assert 0 < abs(narrow["bits_per_token"] - model["bits_per_token"]) < 0.02
    assert rf.load("narrow").output.precision == "bfloat16"


def test_mistakes(shell, model):
    assert "is both" in shell.error("convert model -o model --precision int8")
    assert "invalid choice" in shell.error(f"{shell.train} text.txt -o new --precision int8")
    rf.save(rf.KMeans(1).fit(np.eye(2)), "centres")
    assert "centres holds a KMeans" in shell.error("convert centres -o new --precision int8")
    assert "no gradients" in shell.error("bench --precision int8 --mode training")


@pytest.mark.parametrize(("precision", "trains"), [("bfloat16", True), ("int8", False)])
def test_bench_times_float32_beside_it(shell, precision, trains):
    result = shell.json(f"bench --shape step --seconds 0 --threads 1 --precision {precision}")
    assert (result["precision"], "training" in result) == (precision, trains)
    assert {"rnnfast", "float32", "numpy"} <= result["inference"]["contenders"].keys()
