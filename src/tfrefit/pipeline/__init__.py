"""The stages joined up: configure, then build, then test."""
