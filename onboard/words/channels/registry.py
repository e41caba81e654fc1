"""Maps channel names to their implementations, and loads the selected ones."""

import pkgutil

from onboard.words.channels.interface import WordChannel
from onboard.words.settings import WordSettings

# Each value names a class that is constructed with (name, settings). It is imported only when selected.
CHANNEL_CLASSES = {
    **dict.fromkeys(("orb", "coarse_orb"), "onboard.words.channels.orb:OrbChannel"),
    **dict.fromkeys(
        ("spectrum", "grain", "spots", "mottle", "colour", "brightness"), "onboard.words.channels.sites:SiteChannel"
    ),
    "learned": "onboard.words.channels.learned:LearnedChannel",
}


def load_channels(settings: WordSettings) -> dict[str, WordChannel]:
    """Return the selected channels in word id order, which is independent of the order in `settings.channels`."""
    names: list[str] = sorted(set(settings.channels))
    if settings.learned:
        names.append("learned")  # last, so that enabling it leaves the other channels' word ids unchanged
    return {name: pkgutil.resolve_name(CHANNEL_CLASSES[name])(name, settings) for name in names}
