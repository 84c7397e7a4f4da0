"""Sweeps, ranking and reports."""
