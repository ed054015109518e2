"""Installs a wheel into a fresh environment and proves it."""
