"""Offline bundles and disk space."""
