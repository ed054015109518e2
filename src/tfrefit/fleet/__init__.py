"""The fewest wheels that serve many machines."""
