"""The spatiotemporal topic model."""
