"""Link frames, entries and acknowledgements."""
