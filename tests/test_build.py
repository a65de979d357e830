"""What a build from source says, and what a wheel carries."""

import shutil
import subprocess
from pathlib import Path

import pytest

import rnnfast as rf
from support import ROOT


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("g++")), reason="needs cmake, g++")
def test_gcc_for_windows_is_told_what_to_install(tmp_path):
    options = ["-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_CXX_COMPILER=g++"]
    options.append("-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY")
    done = subprocess.run(["cmake", ROOT, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "winget install LLVM.LLVM" in " ".join(done.stderr.split())


def test_the_notices_of_bundled_code_are_installed():
    notices = Path(rf.get_include()).with_name("notices")
    assert "Wenzel Jakob" in (notices / "pybind11/LICENSE").read_text("utf-8")
    assert "Niels Lohmann" in (notices / "nlohmann_json/COPYRIGHT").read_text("utf-8")
    if any(notices.parents[1].glob("rnnfast.libs/libgomp*")):
        texts = [path.read_text("utf-8") for path in notices.glob("*/*")]
        assert any("GCC RUNTIME LIBRARY EXCEPTION" in text for text in texts)
