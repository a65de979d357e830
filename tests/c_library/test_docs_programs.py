"""The docs' C, C++ and CMake examples build, and run the model that their page's Python saves."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf
from support import PAGES, ROOT, examples_of

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler"),
]
PAGE = ROOT / "docs/c-library.md"
PREFIX = Path(rf.get_include()).parent
PROJECT = """
cmake_minimum_required(VERSION 3.24)
project(app LANGUAGES {language})
add_executable(app {source})
"""
CPP_PROGRAM = """
#include <rnnfast/model.h>
#include <cstdio>
int main() {{
{example}
  std::printf("%.9g", y[3]);
}}
"""


@pytest.fixture
def last_output(tmp_path, monkeypatch):
    """Write the page's model and programs, and return the number that each should print."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(examples_of(PAGE)), namespace)
    (c,), (cpp,) = examples_of(PAGE, "c"), examples_of(PAGE, "cpp")
    Path("main.c").write_text(c)
    Path("main.cpp").write_text(CPP_PROGRAM.format(example=cpp))

    x = [[1], [2], [3], [4]]
    y = namespace["model"](x)[0]
    np.testing.assert_allclose(y, namespace["head"](namespace["lstm"](x)[0]), atol=1e-6)
    return y[3, 0]


def test_the_compiler_command_builds_the_c_example(last_output):
    (command,) = re.findall(r"`(cc [^`]+)`", PAGE.read_text(encoding="utf-8"))
    subprocess.run(["sh", "-c", command], env=os.environ | {"prefix": str(PREFIX)}, check=True)
    assert np.float32(subprocess.check_output(["./a.out"], text=True)) == last_output


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.parametrize(("language", "source"), [("C", "main.c"), ("CXX", "main.cpp")])
def test_the_cmake_lines_build_each_example(language, source, last_output):
    (lines,) = examples_of(PAGE, "cmake")
    Path("CMakeLists.txt").write_text(PROJECT.format(language=language, source=source) + lines)
    subprocess.run(["cmake", ".", f"-DCMAKE_PREFIX_PATH={PREFIX}"], check=True)
    subprocess.run(["cmake", "--build", "."], check=True)
    assert np.float32(subprocess.check_output(["./app"], text=True)) == last_output


@pytest.mark.parametrize("language", ["c", "cpp", "cmake"])
def test_no_other_page_has_an_example_that_would_go_unbuilt(language):
    assert [page for page in PAGES if examples_of(page, language)] == [PAGE]
