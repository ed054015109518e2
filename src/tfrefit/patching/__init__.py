"""Fixes to TensorFlow's source: which apply, and applying them."""
