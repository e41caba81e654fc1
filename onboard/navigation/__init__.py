"""Position, depth, altitude and heading, from live instruments and from logs."""
