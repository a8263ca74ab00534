#!/bin/sh
# Perl exits with 0 after a warning, so anything but its one line of approval fails.
set -eu
keeper=apps/worker/keeper
for file in $(find "$keeper" -name '*.p[lm]'); do
  said=$(perl -c -w -I "$keeper" "$file" 2>&1) || true
  echo "$said"
  [ "$said" = "$file syntax OK" ]
done
sh "$keeper/lint.sh"
