import sys
from pathlib import Path

# The suites import their neighbours, as the scripts here do.
sys.path.insert(0, str(Path(__file__).parent))

import blas_defaults  # noqa: F401
