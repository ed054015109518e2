"""Tested wheels to an index, and the right one back to a machine."""
