"""What the tasks share: option handling, and a network over whole sequences with its training."""
