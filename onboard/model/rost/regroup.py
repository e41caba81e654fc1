"""Split-merge moves for a fixed number of topics: merges two similar topics in order to split a mixed one.

Token-by-token Gibbs sampling does not leave such a local optimum in any useful time.
"""

import itertools

import numpy as np

from adrost_base.arrays import Bools
from onboard.model.rost import gibbs_kernel
from onboard.model.rost.regroup_kernel import bisect_topics, compute_merge_cost
from onboard.model.rost.sampler import Rost

_INTERVAL_SWEEPS = 10  # between attempts; an attempt costs about four sweeps
_INITIAL_SEGMENT_FRAMES = 16  # consecutive image frames that start in the same cluster


class Regrouper:
    def __init__(self, model: Rost) -> None:
        self._model, self._updates_since_attempt = model, 0

    def regroup_if_due(self, token_update_count: int) -> None:
        """`token_update_count` is the number of token updates since the previous call."""
        model = self._model
        self._updates_since_attempt += token_update_count
        sweep_cost = max(model.active_frame_count * model.frame_tokens, model.tables.own_counts.size)
        if self._updates_since_attempt >= _INTERVAL_SWEEPS * sweep_cost:
            self._updates_since_attempt = 0
            self._regroup_topics()

    def _regroup_topics(self) -> None:
        model, beta = self._model, float(self._model.settings.beta)
        # A topic with peer counts or retired counts must keep its meaning.
        candidates = [
            topic
            for topic in model.get_open_topics().tolist()
            if not (model.peer_counts[:, topic].any() or model.retired_counts[:, topic].any())
        ]
        if len(candidates) < 3:
            return
        segment_count = model.active_frame_count // _INITIAL_SEGMENT_FRAMES + 1
        segment_clusters = model.rng.integers(2, size=(segment_count, model.column_count), dtype=np.uint8)
        clusters = segment_clusters.repeat(_INITIAL_SEGMENT_FRAMES, axis=0)[: model.active_frame_count]
        cluster_counts = bisect_topics(model.corpus, clusters, len(model.tables.own_counts), beta)
        counts = cluster_counts.sum(axis=1, dtype=np.int32)
        split_gains = {
            topic: compute_merge_cost(cluster_counts[topic, 0], cluster_counts[topic, 1], beta) for topic in candidates
        }
        merge_costs = {
            (first, second): compute_merge_cost(counts[first], counts[second], beta)
            for first, second in itertools.combinations(candidates, 2)
        }
        while len(split_gains) >= 3:
            split_topic = max(split_gains, key=split_gains.__getitem__)
            gain = split_gains.pop(split_topic)
            pair = min((pair for pair in merge_costs if split_gains.keys() >= set(pair)), key=merge_costs.__getitem__)
            if gain <= max(merge_costs[pair], 0):
                return
            freed_topic, kept_topic = sorted(pair, key=lambda topic: counts[topic].sum())
            del split_gains[freed_topic], split_gains[kept_topic]
            is_split_off = clusters[:, split_topic] == cluster_counts[split_topic].sum(axis=1).argmin()
            self._reassign_tokens(freed_topic, kept_topic, split_topic, is_split_off)

    def _reassign_tokens(self, freed_topic: int, kept_topic: int, split_topic: int, is_split_off: Bools) -> None:
        """Merge `freed_topic` into `kept_topic`, then give it the tokens of `split_topic` in the split-off rows."""
        corpus, tables = self._model.corpus, self._model.tables
        has_freed_topic = corpus.cell_topic_counts[: len(is_split_off), :, freed_topic].any(axis=1)
        for row in np.flatnonzero(is_split_off | has_freed_topic).tolist():
            gibbs_kernel.accumulate_frame_counts(corpus, tables, row, -1)
            topics = corpus.topics[row]
            topics[topics == freed_topic] = kept_topic
            topics[(topics == split_topic) & is_split_off[row]] = freed_topic
            gibbs_kernel.accumulate_frame_counts(corpus, tables, row, 1)
