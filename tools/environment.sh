# Sourced by ./bazelw and .ci/run. Creates the conda environments of the build on
# first use, and exports their locations. It needs only Python 3.10 or later.

TILEWRIGHT_CACHE="${TILEWRIGHT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilewright}"
tilewright_scripts="$(realpath "$(dirname "${BASH_SOURCE[0]}")")"

# Usage: tilewright_once NAME FILE COMMAND
# Prints a folder of the cache, which `COMMAND FILE FOLDER` has filled. The folder
# is named after the file's hash, so that an edit makes a new one.
tilewright_once() {
  local folder
  mkdir -p "$TILEWRIGHT_CACHE" || return
  folder="$(realpath "$TILEWRIGHT_CACHE")/$1-$(sha256sum <"$2" | cut -c1-12)"
  (
    flock 9
    [[ -e "$folder/.complete" ]] && exit 0
    echo "Installing $folder (once)" >&2
    rm -rf "$folder"
    # `pip install .` sets these to hide all packages but those of its own build.
    unset PYTHONPATH PYTHONNOUSERSITE
    "$3" "$2" "$folder" >&2 && touch "$folder/.complete"
  ) 9>"$folder.lock" && echo "$folder"
}

tilewright_make_installer() {
  local python="${TILEWRIGHT_PYTHON:-python3}"
  if ! "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
    echo "error: the build needs Python 3.10 or later as $python, with its venv module" \
      "(python3-venv on Debian and Ubuntu). TILEWRIGHT_PYTHON names another interpreter."
    return 1
  fi
  "$python" -m venv "$2" && "$2/bin/python" -I -m pip install --quiet --requirement "$1"
}

tilewright_make_environment() {
  local installer
  installer="$(tilewright_once installer "$tilewright_scripts/installer_requirements.txt" \
    tilewright_make_installer)" &&
    "$installer/bin/python" -I "$tilewright_scripts/make_environment.py" "$@"
}

# Prints the prefix of the environment in third_party/conda/$1.yml.
tilewright_environment() {
  tilewright_once "$1" "$tilewright_scripts/../third_party/conda/$1.yml" tilewright_make_environment
}

TILEWRIGHT_BAZEL="$(tilewright_environment bazel)" || exit 1
CONDA_PREFIX="$(tilewright_environment libraries)" || exit 1
export TILEWRIGHT_CACHE TILEWRIGHT_BAZEL CONDA_PREFIX
export JAVA_HOME="$TILEWRIGHT_BAZEL/lib/jvm"
export PATH="$CONDA_PREFIX/bin:$PATH"
