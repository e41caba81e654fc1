"""The benchmark of topological maps."""
