"""Quantization, entropy coding and replication of topic-word counts."""
