"""The examples and the code that make the built-in classifiers' weights. They are not part of the wheel."""
