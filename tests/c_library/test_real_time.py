"""A run makes no allocation, lock or system call, whatever its number of steps and rows."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

import rnnfast as rf
from c_library import LAYERS
from support import ROOT, run_python

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(
        platform.libc_ver()[0] != "glibc" or not shutil.which("c++"), reason="needs glibc and c++"
    ),
]
HOST = """
    import ctypes, json
    plugin = ctypes.CDLL({plugin!r})
    def counts(name, *arguments):
        found = (ctypes.c_int * 3)()
        getattr(plugin, name)(*arguments, found)
        return [*found]
    results = {{
        f"{{file}}, {{rows}} rows": counts(
            "count_for_file", file.encode(), ctypes.c_int64(rows), ctypes.c_int64(most)
        )
        for file in {files!r}
        for rows, most in [(1, 130), (9, 40)]
    }}
    results["Stream"] = counts("count_for_spec")
    with open({report!r}, "w") as report:
        json.dump([counts("count_offences"), results], report)
"""


def test_runs_of_any_size_make_no_allocation_lock_or_system_call(tmp_path):
    counter, plugin, report = (str(tmp_path / name) for name in ("counter.so", "plugin.so", "out"))
    library, shared = Path(rf.get_library()), ["-shared", "-fPIC", "-o"]
    subprocess.run(["cc", ROOT / "tests/helpers/count_calls.c", *shared, counter], check=True)
    flags = ["-std=c++20", f"-I{rf.get_include()}", library, f"-Wl,-rpath,{library.parent},-z,now"]
    source = Path(__file__).with_name("real_time.cpp")
    subprocess.run(["c++", source, *flags, *shared, plugin], check=True)
    # The last has enough work for threads, a pipeline and several time blocks.
    layers = LAYERS | {"large": lambda: rf.LSTM(40, 192, 2, seed=0)}
    files = [str(tmp_path / name) for name in layers]
    for make, file in zip(layers.values(), files, strict=True):
        rf.save(make(), file)

    host = HOST.format(plugin=plugin, files=files, report=report)
    run_python(host, LD_PRELOAD=counter)
    offences, results = json.loads(Path(report).read_text())
    can_trap = offences[2] >= 0
    assert offences[:2] == [1, 1], "the counters are blind"
    assert {name: found for name, found in results.items() if max(found) > 0} == {}
    if not can_trap:
        pytest.skip("this system has no seccomp, so system calls were not counted")
    assert offences[2] >= 1
