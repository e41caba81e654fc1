"""`adrost bench speed`: the hot paths on one thread, each against a peer."""
