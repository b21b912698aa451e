"""Lazy readers of the files of a version, and their caches."""
