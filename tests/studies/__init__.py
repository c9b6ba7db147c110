"""Simulation studies and problem sets. Tests run them at a small size, and benchmarks at full size."""
