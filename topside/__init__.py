"""The station on the ship. Never imports `onboard`."""
