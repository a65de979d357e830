from gpu_backend import IS_REAL
from support import ROOT, examples_of


def test_the_pages_examples_run_in_order(cupy):
    examples, namespace = examples_of(ROOT / "docs/cuda.md"), {}
    for example in examples:
        if IS_REAL or "torch" not in example:  # torch's own `.to("cuda")` has no stand-in
            exec(compile(example, "cuda.md", "exec"), namespace)
    assert namespace["phi"].shape == (500, 8)
