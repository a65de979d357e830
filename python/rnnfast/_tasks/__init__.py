"""What the tasks share: their options, and the network over whole sequences with its training."""
