"""Scripts that run in a peer's own environment. They use Python 3.11 syntax and import nothing from this project."""
