"""Runs a modem driver on a serial port or socket."""
