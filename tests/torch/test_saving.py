import pytest

import rnnfast as rf

pytest.importorskip("torch")


def test_saving_a_module_points_to_its_native_layer(tmp_path):
    module = rf.torch.GRU(2, 3)
    with pytest.raises(TypeError, match=r"to_native\(\)"):
        rf.save(module, tmp_path / "m")
    rf.save(module.to_native(), tmp_path / "m")
    assert rf.load(tmp_path / "m").hidden_size == 3
