"""Medium access control: time slots and the duty cycle limit."""
