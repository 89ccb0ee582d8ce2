"""Sources: reading them, splitting them, and finding passages in them."""
