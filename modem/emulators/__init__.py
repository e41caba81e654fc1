"""The modem side of each serial protocol, and the acoustic channel. This package never imports a driver."""
