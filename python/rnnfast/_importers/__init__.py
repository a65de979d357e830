"""Builds layers from other libraries' weights, without importing those libraries."""
