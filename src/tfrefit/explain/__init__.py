"""The cause and the fix of a failed build or import."""
