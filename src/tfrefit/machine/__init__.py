"""From a machine to a snapshot, and from a snapshot to a toolchain."""
