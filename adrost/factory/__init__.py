"""Builds vehicles and stations from a fleet file."""
