#!/usr/bin/env bash
# Usage: ops_page_test.sh PRINT_OPS PAGE
# Fails unless the page of supported ops is what the importer's table gives.
set -euo pipefail
if ! "$1" | diff -u "$2" -; then
  echo "$2 is out of date. Run: ./bazelw run //importer:print_ops > $2" >&2
  exit 1
fi
