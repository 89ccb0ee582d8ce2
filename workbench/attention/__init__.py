"""The attention lab: a relation graph as a bias on a frozen model's attention."""
