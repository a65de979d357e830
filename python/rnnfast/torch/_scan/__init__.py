"""Runs a user's one-step module over a sequence, on the engine.

_capture.py records the step as a graph of torch's operators. _partition.py finds those that must
stay in torch, outside the loop. _operators.py replays the rest in NumPy, for rnnfast's own tracer.
_check.py then compares the result with the cell itself.
"""

from rnnfast.torch._scan._module import Scan, scan

__all__ = ["Scan", "scan"]
