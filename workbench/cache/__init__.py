"""The semantic cache: scope, storage and the decision."""
