"""Sparse and blocked linear algebra, for eight samples at once."""
