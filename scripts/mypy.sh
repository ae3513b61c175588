#!/usr/bin/env bash
# Type-checks the Python source, except the tests. Each folder is checked as a separate program.
set -euo pipefail
for folder in scripts bench examples python; do
  if [ -n "$(git ls-files "$folder/*.py")" ]; then
    MYPYPATH=tests/judge mypy --no-error-summary --follow-imports=silent "$folder"
  fi
done
