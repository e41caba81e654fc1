"""The fleet file: reading, validation and the commented template."""
