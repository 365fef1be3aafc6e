# shellcheck shell=bash
# Sourced by the other scripts. `enter_environment` puts the tools of environment.yml on the PATH,
# creating them at first use. `build` brings build/ up to date. Both write to standard error only.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tensormend

fail() {
  echo "tensormend: $*" >&2
  exit 4
}

create_with_rattler() {
  local tools=$cache/rattler
  python3 -m pip install --quiet --upgrade --target "$tools" py-rattler pyyaml 2>/dev/null ||
    fail "install micromamba, mamba or conda, or Python 3 with pip, and run this again"
  PYTHONPATH=$tools python3 "$root/scripts/create_environment.py" "$1" "$2"
}

create_with_any_tool() {
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --file "$1" --prefix "$2"
  elif command -v mamba >/dev/null; then
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true mamba env create --quiet --file "$1" --prefix "$2"
  elif command -v conda >/dev/null; then
    CONDA_ALWAYS_YES=true conda env create --quiet --file "$1" --prefix "$2"
  else
    create_with_rattler "$1" "$2"
  fi
}

# Prints the folder of the environment that a file describes. Each version of the file has its own,
# so that checkouts never disturb each other.
environment_for() {
  local prefix
  prefix=$cache/env-$(sed 's/ *#.*//; /^$/d' "$1" | sha256sum | cut -c1-12)
  mkdir -p "$cache" || fail "cannot create $cache; set XDG_CACHE_HOME to a folder that you can write"
  (
    if command -v flock >/dev/null; then flock 9; fi
    [[ -e $prefix/.complete ]] && exit
    echo "tensormend: creating $prefix, which takes a few minutes, once" >&2
    rm -rf "$prefix"
    create_with_any_tool "$1" "$prefix" >&2 || fail "could not create the environment of $1"
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" || exit
  echo "$prefix"
}

enter_environment() {
  CONDA_PREFIX=$(environment_for "$root/environment.yml") || exit
  export CONDA_PREFIX PATH=$CONDA_PREFIX/bin:$PATH
  export CXX=$CONDA_PREFIX/bin/x86_64-conda-linux-gnu-g++
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root
}

# build [TARGET...]. Set TENSORMEND_PRESET=sanitize for a build with ASan and UBSan.
build() {
  local preset=${TENSORMEND_PRESET:-release}
  build_dir=$root/build
  [[ $preset == release ]] || build_dir=$root/build-$preset
  if [[ ! -e $build_dir/build.ninja ]] || ! grep -qsF "=$CONDA_PREFIX" "$build_dir/CMakeCache.txt"; then
    cmake -S "$root" --preset "$preset" --fresh --log-level=WARNING -DTENSORMEND_WERROR=ON >&2 ||
      fail "CMake could not configure the build"
  fi
  ninja -C "$build_dir" -j "$(nproc)" "$@" >&2 || fail "the build failed"
}
