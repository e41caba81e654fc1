"""Word channels: each maps an image to tokens of its own vocabulary."""
