"""The network, projection and file behind the learned word channel, and their preparation."""
