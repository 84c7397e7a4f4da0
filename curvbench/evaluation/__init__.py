"""Metrics, training, the model registry and result records."""
