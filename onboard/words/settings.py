"""The `[words]` section of the fleet file."""

from typing import Annotated, Literal

from msgspec import Meta

from adrost_base.settings import SettingsSection

ChannelName = Literal["orb", "coarse_orb", "spectrum", "grain", "spots", "mottle", "colour", "brightness"]


class WordSettings(SettingsSection, frozen=True):
    vocabulary: Annotated[str, Meta(description="File from `adrost vocabulary`; empty for the packaged one.")] = ""
    channels: Annotated[tuple[ChannelName, ...], Meta(min_length=1, description="Word channels to use.")] = (
        "coarse_orb",
        "spectrum",
        "grain",
        "spots",
        "mottle",
        "colour",
    )
    image_px: Annotated[
        int, Meta(ge=128, le=2048, description="Images are resized to the area of a square of this side.")
    ] = 192
    sites: Annotated[int, Meta(ge=16, le=1024, description="Tokens per image of each texture or colour channel.")] = 160
    orb_features: Annotated[int, Meta(ge=16, le=2000, description="Maximum ORB tokens per image.")] = 160
    learned: Annotated[
        str, Meta(description="File from `adrost learned-words`; adds the learned channel. Empty for none.")
    ] = ""
