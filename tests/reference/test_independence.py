"""An oracle that shared code with the engine would share its mistakes."""

import ast
from pathlib import Path

import rnnfast as rf


def test_the_reference_imports_only_the_base_package_and_the_format_of_graphs():
    imported = set()
    for path in Path(rf.reference.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    packages = {name.split(".")[1] for name in imported if name.startswith("rnnfast.")}
    assert packages == {"_base", "_graph", "reference"}
