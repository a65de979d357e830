"""`rnnfast info`: shows the version, the CPU target, the threads and the GPUs."""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast import __version__, _core, get_num_threads
from rnnfast._cli._flags import add_json, add_json_keys
from rnnfast._cli._printing import print_json, print_table
from rnnfast._gpu.extension import NotBuiltError, extension


def register(commands: Any) -> None:
    summary = "show the version, CPU target, threads and GPUs"
    parser = commands.add_parser("info", help=summary, description=summary)
    add_json(parser)
    add_json_keys(
        parser,
        "version, cpu_target, cpu_targets, native_precisions, threads, openmp, cuda (whether it is "
        "built), gpus (their names)",
    )
    parser.set_defaults(run=run)


def _cuda() -> tuple[bool, list[str], str]:
    """Return whether the CUDA extension is built, the GPUs' names, and a line about both."""
    try:
        cuda = extension()
    except NotBuiltError:
        return False, [], "not built"
    try:
        names = cuda.device_names()
    except RuntimeError as error:
        return True, [], f"built for {cuda.CUDA_MAJOR}, but {error}"
    return True, names, f"built for {cuda.CUDA_MAJOR}; " + "; ".join(names)


def run(args: argparse.Namespace) -> None:
    target, targets = _core.current_target(), _core.available_targets()
    native = [name for name in ("bfloat16", "int8") if _core.is_native(name)]
    is_built, gpus, about_cuda = _cuda()
    if args.json:
        print_json(
            {
                "version": __version__,
                "cpu_target": target,
                "cpu_targets": targets,
                "native_precisions": native,
                "threads": get_num_threads(),
                "openmp": _core.has_openmp(),
                "cuda": is_built,
                "gpus": gpus,
            }
        )
        return
    print_table(
        {
            "version": __version__,
            "CPU target": f"{target} (available: {', '.join(targets)})",
            "native precisions": ", ".join(native) or "none",
            "threads": get_num_threads(),
            "OpenMP": "yes" if _core.has_openmp() else "no, a pool of its own",
            "CUDA": about_cuda,
        }
    )
