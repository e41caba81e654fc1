"""Benchmarks of speed and label quality, with peers for comparison, and the cruise rehearsal."""
