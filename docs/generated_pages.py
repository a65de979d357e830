"""MkDocs's hooks, which add the README, the API reference and the commands' help to the site."""

import argparse
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

import rnnfast
from rnnfast._cli._main import build_parser

PACKAGES = [
    "rnnfast",
    *(f"rnnfast.{name}" for name in dir(rnnfast) if inspect.ismodule(getattr(rnnfast, name))),
    "rnnfast.torch.sb3",
]
# Users get these from public calls, but cannot import them.
RESULTS = {
    "rnnfast": ["_base.gradients.Gradients", "layers._stream.Stream", "layers._scan.Scan"],
    "rnnfast.speech": ["_transcriber.Transcriber"],
    "rnnfast.torch": ["_scan.Scan"],
}


def _methods(kind: type) -> list[str]:
    """Leave out dataclass fields, which are under Parameters, and other libraries' methods."""
    names = [name for name in dir(kind) if name == "__call__" or not name.startswith("_")]
    members = {name: inspect.getattr_static(kind, name) for name in names}
    functions = {n: getattr(m, "fget", getattr(m, "__func__", m)) for n, m in members.items()}
    return [
        name
        for name, function in functions.items()
        if inspect.isfunction(function) and function.__module__.startswith("rnnfast.")
    ]


def _entry(value: Any) -> str:
    members = _methods(value) if inspect.isclass(value) else []
    return f"::: {value.__module__}.{value.__qualname__}\n    options: {{members: {members}}}"


def _api_page(name: str) -> str:
    package = importlib.import_module(name)
    values = [getattr(package, key) for key in dir(package) if not key.startswith("_")]
    values += [pkgutil.resolve_name(f"{name}.{path}") for path in RESULTS.get(name, ())]
    entries = [_entry(value) for value in values if not inspect.ismodule(value)]
    return "\n\n".join([f"# {name}", inspect.getdoc(package) or "", *entries])


def _commands(parser: argparse.ArgumentParser) -> Iterator[str]:
    groups = [
        action for action in parser._actions if isinstance(action, argparse._SubParsersAction)
    ]
    if not groups:
        yield f"## {parser.prog}\n\n```text\n{parser.format_help()}```"
    for group in groups:
        for command in group.choices.values():
            yield from _commands(command)


def on_config(config: Any) -> None:
    reference = next(section["Reference"] for section in config.nav if "Reference" in section)
    reference[:0] = [*(f"api/{name}.md" for name in PACKAGES), "c-api.md", "commands.md"]


def on_files(files: Any, config: Any) -> None:
    readme = Path(config.docs_dir).with_name("README.md").read_text("utf-8")
    pages = {f"api/{name}.md": _api_page(name) for name in PACKAGES}
    pages["index.md"] = readme.replace("](docs/", "](")
    pages["commands.md"] = "\n\n".join(["# Every command's flags", *_commands(build_parser())])
    headers = sorted(Path(rnnfast.get_include()).glob("rnnfast/*.h"))
    pages["c-api.md"] = "# The C and C++ headers\n" + "".join(
        f"\n## {path.name}\n\n```cpp\n{path.read_text('utf-8')}```\n" for path in headers
    )
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
