"""Ranking and reports."""
