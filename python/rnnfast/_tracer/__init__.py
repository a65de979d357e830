"""Records a step that is written in NumPy as a graph."""

from rnnfast._tracer._errors import TraceError, Untraceable, naming
from rnnfast._tracer._recorder import BATCH_SIZE
from rnnfast._tracer._replay import replay_layer
from rnnfast._tracer._trace import Step, record, trace
from rnnfast._tracer._values import apply, as_operand
from rnnfast._tracer._windows import overlap_added, windows

__all__ = [
    "BATCH_SIZE",
    "Step",
    "TraceError",
    "Untraceable",
    "apply",
    "as_operand",
    "naming",
    "overlap_added",
    "record",
    "replay_layer",
    "trace",
    "windows",
]
