"""Times rnnfast beside other implementations, for `rnnfast bench` and the scripts in bench/."""

from rnnfast._bench._compare import against_reference

__all__ = ["against_reference"]
