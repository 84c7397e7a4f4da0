"""Datasets from the published files of the flat benchmarks."""
