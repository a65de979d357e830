"""Imports and includes point down the layers that docs/architecture.md lists."""

import ast
import graphlib
import re

from support import ROOT

# A package may import only from rows below its own. "" is the root package's `__init__`.
PYTHON_LAYERS = [
    ["__main__"],
    ["_cli"],
    [""],
    ["_save_load"],
    ["lm", "speech", "text", "sequence"],
    ["_tasks"],
    ["torch", "onnx"],
    ["_importers"],
    ["training"],
    ["_rbf"],
    ["cluster"],
    ["_sklearn"],
    ["cells"],
    ["layers", "ops"],
    ["_tracer", "reference"],
    ["_graph"],
    ["_data"],
    ["_io", "_distributed", "_gpu"],
    ["_base"],
    ["_core"],
]
# The same holds for the folders of csrc. A nested folder that is not listed is part of its parent.
CPP_LAYERS = [
    ["bindings/cpu", "bindings/cuda"],
    ["bindings", "api"],
    ["cpu/rnn", "cpu/cluster", "cpu/ctc", "cpu/optim", "cuda/rnn", "cuda/cluster"],
    ["cpu/kernels", "cuda/kernels"],
    ["cuda"],
    ["plan", "cells"],
    ["graph"],
    ["simd", "platform"],
    ["base"],
    ["include"],
]
# Outside `_distributed`, only entry points and the holders of a task's data may know of ranks.
USERS_OF_MPI = {
    "_cli._runs",
    "_rbf._network",
    "_rbf._samples",
    "cluster._dataset",
    "cluster._estimator",
    "cluster._kmeans",
    "lm._corpus",
    "lm._training",
    "speech._corpus",
    "speech._training",
    "training._loop",
    "training._run",
}
PACKAGE = ROOT / "python/rnnfast"
CSRC = ROOT / "csrc"


def name_of(file):
    """A module's name within rnnfast."""
    return ".".join(
        part for part in file.relative_to(PACKAGE).with_suffix("").parts if part != "__init__"
    )


MODULES = {name_of(file): file for file in PACKAGE.rglob("*.py*") if file.suffix != ".pyc"}


def imported_names(file):
    """The full dotted names that a file imports, in functions and for type checking too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {module: list(imported_names(file)) for module, file in MODULES.items()}


def own_imports():
    """Each import within rnnfast: the importer, the module imported from, and the full name."""
    for importer, names in IMPORTS.items():
        for name in names:
            library, _, inner = name.partition(".")
            if library == "rnnfast":
                yield importer, inner if inner in MODULES else inner.rpartition(".")[0], inner


def package_of(module):
    return module.partition(".")[0]


def depths(layers):
    return {name: depth for depth, row in enumerate(layers) for name in row}


def test_every_package_has_its_layer():
    assert {package_of(module) for module in MODULES} == set(depths(PYTHON_LAYERS))


def test_imports_point_down():
    depth = depths(PYTHON_LAYERS)
    upward = [
        f"{importer} imports {name}"
        for importer, source, name in own_imports()
        if package_of(source) != package_of(importer)
        and depth[package_of(source)] <= depth[package_of(importer)]
    ]
    assert upward == []


def test_no_package_imports_anothers_private_modules_or_names():
    private = [
        f"{importer} imports {name}"
        for importer, source, name in own_imports()
        if package_of(source) != package_of(importer) and re.search(r"\._(?!_)", name)
    ]
    assert private == []


def test_no_modules_import_each_other():
    sorter = graphlib.TopologicalSorter()
    for importer, source, _ in own_imports():
        sorter.add(importer, source)
    sorter.prepare()  # raises CycleError, which lists the circle
    assert sorter.is_active()


def test_the_reference_shares_nothing_with_the_engine():
    sources = {
        package_of(source)
        for importer, source, _ in own_imports()
        if package_of(importer) == "reference"
    }
    assert sources == {"reference", "_graph", "_base"}


def test_mpi_stays_behind_its_seam():
    outside = [module for module in MODULES if package_of(module) != "_distributed"]
    assert [m for m in outside if any(name.startswith("mpi4py") for name in IMPORTS[m])] == []
    seam = {f"rnnfast._distributed.{name}" for name in ("ALONE", "Ranks", "Replicas", "joined")}
    seam.add("rnnfast._distributed")  # The whole package would give them all.
    assert {module for module in outside if seam.intersection(IMPORTS[module])} == USERS_OF_MPI


def folder_of(file):
    """The nearest folder above a C++ file that has a layer."""
    folders = (parent.as_posix() for parent in file.relative_to(CSRC).parents)
    listed = [folder for folder in folders if folder in depths(CPP_LAYERS)]
    assert listed, f"{file} is in no layer"
    return listed[0]


def own_includes():
    """Each include within csrc: the file that includes, and the header."""
    for file in CSRC.rglob("*"):
        if file.suffix in (".h", ".cpp", ".cuh", ".cu"):
            for mark, name in re.findall(r'#include (["<])(.+)[">]', file.read_text("utf-8")):
                header = CSRC / ("include" if name.startswith("rnnfast/") else "") / name
                if header.is_file():
                    yield file, header
                else:
                    assert mark == "<", f"{file} must include {name} by its path in csrc"


def test_includes_point_down():
    depth = depths(CPP_LAYERS)
    upward = [
        f"{file} includes {header}"
        for file, header in own_includes()
        if folder_of(header) != folder_of(file)
        and depth[folder_of(header)] <= depth[folder_of(file)]
    ]
    assert upward == []


def test_no_headers_include_each_other():
    sorter = graphlib.TopologicalSorter()
    for file, header in own_includes():
        sorter.add(file, header)
    sorter.prepare()
    assert sorter.is_active()
