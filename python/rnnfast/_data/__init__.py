"""Readers of users' data: text files, tables, folders, manifests and Kaldi directories."""
