"""The one configuration schema, and its YAML form."""
