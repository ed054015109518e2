"""Pure decisions: from a toolchain and a tag to a recipe and its bazelrc."""
