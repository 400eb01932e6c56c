#!/usr/bin/env bash
# Runs the environment's Python with tilewright, and the repository, importable.
set -euo pipefail
runfiles="${TEST_SRCDIR:-$(realpath --no-symlinks "$0").runfiles}"
export PYTHONPATH="$runfiles/tilewright/python:$runfiles/tilewright${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONDONTWRITEBYTECODE=1
[[ -z "${XML_OUTPUT_FILE:-}" ]] || export PYTEST_ADDOPTS="--junitxml=$XML_OUTPUT_FILE"
cd "${BUILD_WORKING_DIRECTORY:-.}"
exec "$runfiles/conda/python" "$@"
