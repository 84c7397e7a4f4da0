"""Metrics, rollouts and timing."""
