"""The software that runs on a vehicle. Never imports `topside` or `adrost`."""
