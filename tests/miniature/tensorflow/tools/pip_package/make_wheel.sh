#!/bin/bash
# make_wheel.sh SETTINGS PACKER LIBRARY DESTINATION
set -eu
source "$1"
patchelf --print-soname "$3"
python "$2" "$3" "$4"
