"""Records a step that is written in NumPy as a graph."""

from rnnfast._tracer._errors import TraceError
from rnnfast._tracer._trace import Step, trace
from rnnfast._tracer._values import apply

__all__ = ["Step", "TraceError", "apply", "trace"]
