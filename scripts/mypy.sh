#!/usr/bin/env bash
# Checks the Python source, tests aside. Each folder is a program of its own.
set -euo pipefail
for folder in scripts bench examples python; do
  if [ -n "$(git ls-files "$folder/*.py")" ]; then
    MYPYPATH=tests/judge mypy --no-error-summary --follow-imports=silent "$folder"
  fi
done
