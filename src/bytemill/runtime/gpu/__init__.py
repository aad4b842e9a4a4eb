"""Encoding on a GPU. docs/architecture.md has the design, and kernels/gpu/ the loops."""
