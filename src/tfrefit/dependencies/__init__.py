"""What a tree pins: reading the pins, getting their content, and standing in for it."""
