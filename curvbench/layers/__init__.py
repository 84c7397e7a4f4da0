"""Torch building blocks: geometry as tensors, sparse kernels and shared blocks."""
