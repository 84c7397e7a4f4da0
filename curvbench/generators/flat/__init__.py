"""Generators for three of the flat benchmarks. docs/flat-data.md describes them."""
