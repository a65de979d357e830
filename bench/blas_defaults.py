"""Import this before NumPy. It unsets, in this process alone, what would slow the peers' BLAS."""

import os
import sys

for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    if os.environ.pop(_name, None) is not None and "numpy" in sys.modules:
        raise RuntimeError(f"NumPy has already loaded with {_name} set: unset it and run again")
