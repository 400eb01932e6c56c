#!/usr/bin/env bash
# Runs the environment's Python with tilewright, and the repository, importable.
set -euo pipefail
runfiles="${TEST_SRCDIR:-$(realpath --no-symlinks "$0").runfiles}"
export PYTHONPATH="$runfiles/tilewright/python:$runfiles/tilewright${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONDONTWRITEBYTECODE=1
[[ -z "${XML_OUTPUT_FILE:-}" ]] || export PYTEST_ADDOPTS="--junitxml=$XML_OUTPUT_FILE"
cd "${BUILD_WORKING_DIRECTORY:-.}"
if [[ -n "${SANITIZER_RUNTIME:-}" ]]; then
  # The interpreter is not built with the sanitizer, and never frees its own memory.
  libraries="$("$runfiles/conda/python" -c 'import sys; print(sys.prefix)')/lib"
  export LD_PRELOAD="$libraries/$SANITIZER_RUNTIME:$libraries/libstdc++.so.6"
  export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
  # Open MPI would patch the same functions as the sanitizer, and crash.
  export OMPI_MCA_memory=^patcher
fi
exec "$runfiles/conda/python" "$@"
