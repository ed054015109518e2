"""Checks that fail in minutes where a full build would fail in hours."""
