#!/bin/sh
# Fails if the keeper loads a module that perl-base lacks. Only Debian and its relatives can tell.
set -eu
cd "$(dirname "$0")"
base=$(perl -e 'print grep m{/perl-base$}, @INC')
[ -n "$base" ] || exit 0
perl -e 'BEGIN { @INC = (".", shift) } require $_ for @ARGV' "$base" *.pm
