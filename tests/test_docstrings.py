"""Every public callable has a numpydoc docstring that names its arguments, and examples run."""

import doctest
import inspect
import re

import pytest

import public_api

# An inherited member is checked once, under the first class that has it.
PUBLIC = dict(
    reversed(
        {
            id(value): (path, value) for path, value in reversed(public_api.everything().items())
        }.values()
    )
)
WITH_EXAMPLES = [path for path, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")]


def entries_of(docstring, *titles):
    """The names that these numpydoc sections describe."""
    parts = re.split(r"^(\S.*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    text = "".join(sections.get(title, "") for title in titles)
    heads = re.findall(r"^(\S.*?)(?: :.*)?\n +\S", text, re.MULTILINE)
    return {name.strip("* ") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("path", PUBLIC)
def test_a_docstring_describes_every_argument(path):
    value = PUBLIC[path]
    # Without one, a dataclass's docstring is its signature.
    assert value.__doc__ and not value.__doc__.startswith(f"{path.rpartition('.')[2]}(")
    docstring = inspect.cleandoc(value.__doc__) + "\n"
    parameters = public_api.parameters_of(path, value)
    names = {parameter.name for parameter in parameters}
    assert names <= entries_of(docstring, "Parameters", "Attributes")
    if parameters and all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
        assert entries_of(docstring, "Parameters") <= names


def test_every_class_function_and_method_has_an_example():
    callables = [path for path, value in PUBLIC.items() if not isinstance(value, property)]
    assert [path for path in callables if path not in WITH_EXAMPLES] == []


@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_a_docstrings_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(PUBLIC[path].__doc__, {}, path, None, None)
    report = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags).run(examples, out=report.append)
    assert result.failed == 0, "".join(report)
