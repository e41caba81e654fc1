"""The `[consensus]` section."""

from typing import Annotated, Literal

from msgspec import Meta

from adrost_base.settings import SettingsSection


class ConsensusSettings(SettingsSection, frozen=True):
    method: Annotated[
        Literal["sim", "id"],
        Meta(description="Match topics by similarity (AD-ROST-SIM) or by number (AD-ROST-ID)."),
    ] = "sim"
    distance: Annotated[
        Literal["hellinger", "euclidean"],
        Meta(description="`euclidean` is the paper's Eq. 9, and matches every topic."),
    ] = "hellinger"
    partner_distance: Annotated[
        float,
        Meta(gt=0, le=1, description="Squared Hellinger distance up to which two often visited topics are matched."),
    ] = 0.035
