"""The vehicle's store, state directory and disk quota."""
