"""Datasets from the published files of the flat benchmarks, and from a user's own results."""
