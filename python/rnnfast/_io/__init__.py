"""The format of model files and checkpoints, and writing a file whole or not at all."""
