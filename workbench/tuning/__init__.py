"""From labels to settings: replaying, learning, certifying, and probing with look-alikes."""
