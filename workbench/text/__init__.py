"""The text layer: normal forms, typed terms, and the alignment of two questions."""
