"""Checks of nodes and modems on deck and on the bench."""
