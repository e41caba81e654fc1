"""Input and output for topological maps: log readers, JSON and plots."""
