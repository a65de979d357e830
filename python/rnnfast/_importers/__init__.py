"""Layers from other libraries' weights."""
