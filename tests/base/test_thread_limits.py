"""The default thread count, and sharing a process or a machine with other libraries."""

import math
import multiprocessing
import os
import pickle
import sys

import pytest

import rnnfast as rf
from rnnfast import _core
from support import assert_same_bits, every_cell, make, normal, run_python

V1 = "5:cpuset:/other\n4:cpu,cpuacct:/pod/box\n0::/"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 0.5),
        ("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "400000 100000"}, 4),
        (V1, {"cpu/pod/box/cpu.cfs_quota_us": "3000", "cpu/pod/box/cpu.cfs_period_us": "1000"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "2000", "cpu/cpu.cfs_period_us": "1000"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, math.inf),
        (V1, {"cpu/other/cpu.cfs_quota_us": "1", "cpu/other/cpu.cfs_period_us": "1"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_tightest_cgroup_quota_is_found(tmp_path, groups, files, cores):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _core.cpu_quota(str(tmp_path)) == cores


def test_siblings_efficiency_cores_and_clusters_are_counted(tmp_path):
    files = {"cpu_atom/cpus": "4-5,7", "system/cpu/cpu0/cache/index3/shared_cpu_list": "0-4"}
    for number, siblings in enumerate(["0-1", "0-1", "2,3", "2,3", "4", "5", "6", "7"]):
        files[f"system/cpu/cpu{number}/topology/thread_siblings_list"] = siblings
    files["system/cpu/cpu6/cpu_capacity"] = "446"
    for name, text in files.items():
        (tmp_path / "sys/devices" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys/devices" / name).write_text(text + "\n")
    assert _core.read_linux_cores(range(8), str(tmp_path))[:4] == (8, 6, 2, 3)
    assert _core.read_linux_cores([0, 2], str(tmp_path))[:4] == (2, 2, 2, 2)
    assert _core.read_linux_cores(range(3), str(tmp_path / "absent"))[:4] == (3, 3, 3, 3)


@pytest.mark.skipif(not _core.has_openmp(), reason="threadpoolctl cannot see the pool")
def test_threadpoolctl_limits_the_default():
    pytest.importorskip("threadpoolctl")
    code = """
        import rnnfast as rf, threadpoolctl
        with threadpoolctl.threadpool_limits(2):
            print(rf.get_num_threads())
        print(rf.get_num_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="3").split() == ["2", "3"]


@pytest.mark.skipif(sys.platform != "linux", reason="affinity is Linux's")
def test_the_default_follows_the_affinity_mask(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = f"""
        import os
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
        import rnnfast as rf
        print(rf.get_num_threads())
    """
    assert run_python(code) == "1"


def test_importing_loads_only_numpy_and_the_extension():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import rnnfast
        loaded = {name.split(".")[0] for name in sys.modules.keys() - before}
        print(*loaded - sys.stdlib_module_names)
    """
    assert set(run_python(code).split()) <= {"rnnfast", "numpy"}


@pytest.mark.unsanitized
@pytest.mark.parametrize("order", ["rnnfast, torch, sklearn", "sklearn, torch, rnnfast"])
def test_it_works_beside_torch_and_scikit_learn_in_either_order(order):
    pytest.importorskip("torch"), pytest.importorskip("sklearn")
    # About once in 200 processes, PyTorch's first threaded call differs from its next by 3e-5.
    code = f"""
        import {order}, sklearn.cluster
        theirs, ours = torch.nn.GRU(32, 128), rnnfast.GRU(32, 128)
        ours.load_state_dict({{name: w.numpy() for name, w in theirs.state_dict().items()}})
        x = torch.randn(20, 64, 32)
        for _ in range(2):
            sklearn.cluster.KMeans(4, max_iter=2).fit(x.flatten(0, 1).numpy())
            print(abs(ours(x.numpy())[0] - theirs(x)[0].detach().numpy()).max() < 1e-4)
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["True"] * 2


@pytest.mark.parametrize("cell", every_cell)
def test_a_pickled_layer_gives_the_same_bits(cell):
    layer, x = make(cell, 8, 12, num_layers=2), normal(5, 3, 8)
    assert_same_bits(pickle.loads(pickle.dumps(layer))(x), layer(x))


@pytest.mark.unsanitized
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", [pytest.param("fork", marks=pytest.mark.posix), "spawn", "joblib"]
)
def test_worker_processes_give_the_parents_results(method):
    rf.set_num_threads(2)
    layer, inputs = rf.LSTM(32, 64, seed=0), [normal(20, 32, 32, seed=seed) for seed in range(3)]
    expected = [layer(x) for x in inputs]
    if method == "joblib":
        joblib = pytest.importorskip("joblib")
        found = joblib.Parallel(2, timeout=120)(joblib.delayed(layer)(x) for x in inputs)
    else:
        with multiprocessing.get_context(method).Pool(2) as pool:
            found = pool.map_async(layer, inputs).get(120)
    assert_same_bits(found, expected)
