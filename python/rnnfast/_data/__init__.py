"""Readers of users' data: text files, tables, folders, manifests and Kaldi directories.

A reader takes a path and a `ReadOptions`, and prints nothing: it raises or warns. The commands and
the `read_corpus` functions call the same readers.
"""
