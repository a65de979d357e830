"""Records a step that is written in NumPy as a graph."""

from rnnfast._tracer._errors import TraceError, Untraceable
from rnnfast._tracer._rows import BATCH_SIZE
from rnnfast._tracer._trace import Step, record, trace
from rnnfast._tracer._values import apply

__all__ = ["BATCH_SIZE", "Step", "TraceError", "Untraceable", "apply", "record", "trace"]
