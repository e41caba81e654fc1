"""Assigns each topic a colour that stays with its id."""

from collections import Counter
from collections.abc import Iterable, Mapping

# Okabe and Ito's set for colour-blind readers, then Paul Tol's muted set, with those most like the former last.
COLOURS = (
    "#E69F00", "#56B4E9", "#009E73", "#F0E442", "#0072B2", "#D55E00", "#CC79A7", "#882255",
    "#999933", "#332288", "#DDCC77", "#117733", "#AA4499", "#CC6677", "#44AA99", "#88CCEE",
)  # fmt: skip
NO_TOPIC_COLOUR = "#8C8C8C"


def assign_topic_colours(topic_ids: Iterable[int], assigned: Mapping[int, str] | None = None) -> dict[int, str]:
    """Topics in `assigned` keep their colours. Each of the others gets the first of the least used colours."""
    sorted_ids = sorted(set(topic_ids))
    colours = {topic_id: assigned[topic_id] for topic_id in sorted_ids if assigned and topic_id in assigned}
    use_counts = Counter(colours.values())
    for topic_id in sorted_ids:
        if topic_id not in colours:
            colours[topic_id] = NO_TOPIC_COLOUR if topic_id < 0 else min(COLOURS, key=use_counts.__getitem__)
            use_counts[colours[topic_id]] += 1
    return colours
