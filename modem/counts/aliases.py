"""Resolves the id of a merged topic."""

from collections.abc import Callable


def resolve_alias(get_alias: Callable[[int], int | None], topic_id: int) -> int:
    """Return the id of the topic that holds the counts of `topic_id` after every merge.

    `get_alias` returns the id that a topic was merged into, or None. Aliases can come from the link, so a cycle
    ends the search at the first id that repeats.
    """
    visited = set()
    while topic_id not in visited and (alias := get_alias(topic_id)) is not None:
        visited.add(topic_id)
        topic_id = alias
    return topic_id
