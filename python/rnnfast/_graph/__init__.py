"""The graph of a step that a user wrote: its format, its checks and its meaning in NumPy."""
