"""The installed headers, library and CMake package serve a project that knows nothing else."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler"),
]
PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)
find_package(rnnfast REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE rnnfast::rnnfast)
"""


@pytest.mark.parametrize("header", sorted(Path(rf.get_include()).glob("*/*")), ids=lambda h: h.name)
def test_each_header_stands_alone(header):
    is_c = header.name in ("rnnfast.h", "export.h")
    compiler = ["cc", "-xc", "-std=c99"] if is_c else ["c++", "-xc++", "-std=c++20"]
    flags = [f"-I{rf.get_include()}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    source = f"#include <rnnfast/{header.name}>\nint unused;\n"
    subprocess.run([*compiler, *flags, "-"], input=source, text=True, check=True)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_find_package_gives_both_cpp_interfaces(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    shutil.copy(Path(__file__).with_name("consumer.cpp"), tmp_path)
    prefix = f"-DCMAKE_PREFIX_PATH={Path(rf.get_include()).parent}"
    subprocess.run(["cmake", ".", prefix], cwd=tmp_path, check=True)
    subprocess.run(["cmake", "--build", "."], cwd=tmp_path, check=True)
    layer = rf.RNN(1, 1)
    layer.load_state_dict({k: np.full_like(w, 0.5) for k, w in layer.state_dict().items()})
    rf.save(layer, tmp_path / "rnn")

    outputs = " ".join(f"{value:.9g}" for value in layer([[1], [-1]])[0].ravel())
    assert subprocess.check_output(["./consumer", "rnn"], cwd=tmp_path, text=True).splitlines() == [
        outputs,
        "row is 1, but must be from 0 to 0",
        outputs,
        "x has 2 floats and y 1, but each step takes 1 and gives 1",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_library_exports_only_its_interface_and_needs_no_python():
    symbols = subprocess.check_output(["nm", "-DC", rf.get_library()], text=True).splitlines()
    exported = [line.split(maxsplit=2)[2] for line in symbols if not line.startswith(" ")]
    assert "rnnfast_run" in exported
    assert [
        name for name in exported if not name.startswith(("rnnfast_", "rnnfast::Stream::"))
    ] == []
    assert [line for line in symbols if " Py" in line] == []
