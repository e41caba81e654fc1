"""`adrost bench cruise`: a two-day cruise with injected faults, run as real processes on emulated modems."""
