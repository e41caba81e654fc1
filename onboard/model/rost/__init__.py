"""The paper's topic model: ROST, which assigns each word to one of a fixed number of topics."""
