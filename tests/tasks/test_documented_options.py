"""The options that the tasks' docstrings list are those that the code takes, with its defaults."""

import ast
import dataclasses
import inspect
import re

import pytest

import rnnfast as rf
from rnnfast._tasks.options import layer_option_names
from rnnfast.layers import CELLS
from rnnfast.lm._settings import Architecture, Recipe
from rnnfast.speech._settings import ARGUMENTS, DEFAULTS


def documented_defaults(documented):
    section = re.search(
        r"^Other Parameters\n-+\n(.*?)\n\n\S.*?\n---", inspect.getdoc(documented), re.M | re.S
    )[1]
    heads = [line for line in section.splitlines() if not line.startswith(" ")]
    entries = [re.fullmatch(r"(\w+) : .*, default (.+)", head).groups() for head in heads]
    assert len(dict(entries)) == len(entries)
    return {name: ast.literal_eval(default) for name, default in entries}


def defaults_of(settings):
    return {field.name: field.default for field in dataclasses.fields(settings)}


def layer_defaults(*also):
    return {
        name: defaults_of(layer)[name]
        for layer in CELLS.values()
        for name in (*layer_option_names(layer), *also)
    }


def test_a_language_model_lists_its_options():
    assert documented_defaults(rf.lm.LanguageModel) == layer_defaults() | defaults_of(Architecture)


def test_language_model_training_lists_its_options():
    accepted = layer_defaults() | defaults_of(Architecture) | defaults_of(Recipe)
    assert documented_defaults(rf.lm.train) == accepted


@pytest.mark.parametrize(("position", "task"), list(enumerate(ARGUMENTS)))
def test_speech_training_lists_each_tasks_options(position, task):
    documented = {
        name: default[position] if isinstance(default, tuple) else default
        for name, default in documented_defaults(rf.speech.train).items()
    }
    assert documented == layer_defaults("bidirectional", "device") | DEFAULTS[task]


def test_each_train_takes_all_that_it_lists_for_an_lstm():
    def lstm_defaults(train):
        others = layer_defaults().keys() - layer_option_names(rf.LSTM)
        defaults = documented_defaults(train).items()
        return {
            name: default[0] if isinstance(default, tuple) else default
            for name, default in defaults
            if name not in others
        }

    small = {"hidden_size": 4, "epochs": 1, "seed": 0, "progress": False}
    options = lstm_defaults(rf.lm.train) | small
    assert len(rf.lm.train("abc " * 50, **options).history.epochs) == 1
    options = lstm_defaults(rf.speech.train) | small
    audio = [([0.1, -0.1] * 800, 8000)] * 2
    assert len(rf.speech.train(audio, texts=["a", "b"], **options).history.epochs) == 1
