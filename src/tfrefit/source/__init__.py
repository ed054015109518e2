"""Verified TensorFlow source and Bazel, in the cache."""
