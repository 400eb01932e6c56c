# Sourced by ./bazelw and .ci/run. Creates the two conda environments on first
# use and exports their locations.

TILEWRIGHT_CACHE="${TILEWRIGHT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilewright}"

# Prints the prefix of the environment in third_party/conda/$1.yml. The prefix
# is named after the file's hash, so that an edit makes a new environment.
tilewright_environment() {
  local file prefix installer
  file="$(dirname "${BASH_SOURCE[0]}")/../third_party/conda/$1.yml"
  prefix="$TILEWRIGHT_CACHE/$1-$(sha256sum <"$file" | cut -c1-12)"
  mkdir -p "$TILEWRIGHT_CACHE"
  (
    flock 9
    [[ -e "$prefix/.complete" ]] && exit 0
    if ! installer="$(type -P micromamba || type -P mamba || type -P conda)"; then
      echo "error: the build needs micromamba, mamba or conda on PATH." \
        "See https://mamba.readthedocs.io for how to install micromamba." >&2
      exit 1
    fi
    echo "Installing the $1 into $prefix (once)" >&2
    rm -rf "$prefix"
    "$installer" env create --yes --quiet --prefix "$prefix" --file "$file" >&2 &&
      touch "$prefix/.complete"
  ) 9>"$prefix.lock" && echo "$prefix"
}

TILEWRIGHT_TOOLS="$(tilewright_environment tools)" || exit 1
CONDA_PREFIX="$(tilewright_environment libraries)" || exit 1
export TILEWRIGHT_CACHE TILEWRIGHT_TOOLS CONDA_PREFIX
export JAVA_HOME="$TILEWRIGHT_TOOLS/lib/jvm"
export PATH="$CONDA_PREFIX/bin:$PATH"
