"""Settings for other products, tuned again for the rule that they apply."""
