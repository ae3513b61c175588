#!/bin/sh
# The wheel's `onnxcut` command. It finds the program inside the package by itself, because Python takes several times
# as long to start as the program does. Where several Pythons share this folder, the last to install wrote this file.
self=$0
[ -L "$self" ] && self=$(readlink -f "$self")
program=
for found in "${self%/*}"/../lib*/python*/*-packages/onnxcut/bin/onnxcut "${self%/*}"/../onnxcut/bin/onnxcut; do
  if [ -f "$found" ] && { [ -z "$program" ] || [ "$found" -nt "$program" ]; }; then program=$found; fi
done
[ -n "$program" ] && exec "$program" "$@"
exec python3 -m onnxcut "$@"
