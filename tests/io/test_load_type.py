"""The type that `load` declares, which only type checkers evaluate."""

import ast
import inspect

from rnnfast import _save_load
from rnnfast._io.models import PACKAGES


def test_it_lists_exactly_the_classes_that_a_file_may_hold():
    declared = inspect.signature(_save_load.load).return_annotation
    (union,) = (
        node.value
        for node in ast.walk(ast.parse(inspect.getsource(_save_load)))
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == declared
    )
    assert sorted(ast.unparse(union).split(" | ")) == sorted(PACKAGES)
