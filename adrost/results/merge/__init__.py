"""Merges vehicle stores and mission logs into one survey. `pipeline` is the entry point."""
