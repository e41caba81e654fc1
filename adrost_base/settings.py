"""The base class of every section of the fleet file."""

import msgspec


class SettingsSection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Typed settings. Each field's `Meta` gives its bounds and the description that the docs show."""
