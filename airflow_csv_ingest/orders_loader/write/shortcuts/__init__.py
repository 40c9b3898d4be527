"""Quicker ways to the result of the staged path. Each has one condition, and a property test holds it to that path."""
