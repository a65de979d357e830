"""The Python side of the CUDA back end. Importing it loads nothing of CUDA."""
