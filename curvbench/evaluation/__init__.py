"""Runs: one or many, their probes, their records and their verification."""
