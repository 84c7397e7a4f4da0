"""Errors and limits, formula parsing, atomic writes and workers."""
