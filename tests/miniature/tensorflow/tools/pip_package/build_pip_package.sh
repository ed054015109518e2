#!/usr/bin/env bash
# build_pip_package DESTINATION, run from the root of the tree.
set -eu
[ -d bazel-bin/tensorflow ] || { echo "not run from the root of the tree"; exit 1; }
source tools/python_bin_path.sh
source "$0.runfiles/configuration/settings.sh"
"$PYTHON_BIN_PATH" tensorflow/tools/pip_package/pack.py bazel-bin/tensorflow/libminiature.so "$1"
