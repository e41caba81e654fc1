"""Evaluates topic merges and splits by the collapsed likelihood of the words."""

import math

import numpy as np

from adrost_base.arrays import Array
from adrost_base.jit import kernel
from onboard.model.rost.gibbs_kernel import Corpus

_BISECTION_ITERATIONS = 6


@kernel
def compute_merge_cost(first_counts: Array, second_counts: Array, beta: float) -> float:
    """Return the log likelihood that is lost by treating two rows of counts as one topic."""
    prior_total, token_counts = beta * len(first_counts), (first_counts.sum(), second_counts.sum())
    cost = math.lgamma(prior_total + token_counts[0] + token_counts[1]) + math.lgamma(prior_total)
    cost -= math.lgamma(prior_total + token_counts[0]) + math.lgamma(prior_total + token_counts[1])
    for word in range(len(first_counts)):
        if first_counts[word] and second_counts[word]:
            cost += math.lgamma(beta + first_counts[word]) + math.lgamma(beta + second_counts[word])
            cost -= math.lgamma(beta + first_counts[word] + second_counts[word]) + math.lgamma(beta)
    return cost


@kernel
def bisect_topics(corpus: Corpus, clusters: Array, vocabulary_size: int, beta: float) -> Array:
    """Partition each topic's image frames into two clusters, and return their counts as [topic, cluster, word].

    `clusters` is [row, topic], 0 or 1. It holds the initial assignment and is overwritten with the result.
    """
    row_count, column_count = clusters.shape
    counts = np.zeros((column_count, 2, vocabulary_size), np.int32)
    word_log_odds = np.zeros((column_count, vocabulary_size), np.float32)
    row_log_odds = np.zeros(column_count, np.float32)
    for iteration in range(_BISECTION_ITERATIONS + 1):
        counts[:] = 0
        for row in range(row_count):
            tokens = range(corpus.cell_offsets[row, -1])
            if iteration:
                row_log_odds[:] = 0
                for token in tokens:
                    topic = corpus.topics[row, token]
                    row_log_odds[topic] += word_log_odds[topic, corpus.words[row, token]]
                clusters[row] = row_log_odds > 0
            for token in tokens:
                topic = corpus.topics[row, token]
                counts[topic, clusters[row, topic], corpus.words[row, token]] += 1
        prior_total = beta * vocabulary_size
        for topic in range(column_count):
            scale = (counts[topic, 0].sum() + prior_total) / (counts[topic, 1].sum() + prior_total)
            for word in range(vocabulary_size):
                odds = scale * (counts[topic, 1, word] + beta) / (counts[topic, 0, word] + beta)
                word_log_odds[topic, word] = np.log(odds)
    return counts
