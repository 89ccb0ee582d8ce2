"""Sources: loading them, chunking them, and finding passages in them."""
