"""Topic matching, saved models and a remote node's state. Runs on any node."""
