"""Simulates whole fleets over an emulated acoustic channel."""
