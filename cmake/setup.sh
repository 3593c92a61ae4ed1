# shellcheck shell=bash
# Sourced by examples/run, tests/run and the checks: installs missing packages, and configures and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # For the scripts that source this.
build=${HALYARD_BUILD_DIR:-$root/build}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)}

fail() {
    echo "$0: $*" >&2
    exit 1
}

has_command() { command -v "$1" >/dev/null; }
has_package() { dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'; }
has_header() { echo "#include <$1>" | "${CXX:-c++}" -x c++ -std=c++17 -E - >/dev/null 2>&1; }

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@")
    if [[ $(id -u) == 0 ]]; then
        "${command[@]}"
    elif [[ -t 0 ]]; then
        sudo "${command[@]}"
    else
        sudo -n "${command[@]}"
    fi
}

# missing SPEC... prints the packages still needed. A spec is COMMAND=PACKAGES, satisfied by that command wherever it
# came from, or the name of a Debian package.
missing() {
    local spec
    for spec; do
        if [[ $spec == *=* ]]; then
            has_command "${spec%%=*}" || echo "${spec#*=}"
        else
            has_package "$spec" || echo "$spec"
        fi
    done | xargs
}

# try_install SPEC... fails, quietly, if something is missing and cannot be installed. Stages that run side by
# side take turns, so that none finds a package half installed.
try_install() {
    if has_command flock; then
        { flock 9 && install_missing "$@"; } 9<"$root/cmake"
    else
        install_missing "$@"
    fi
}

install_missing() {
    local packages
    read -r -a packages <<<"$(missing "$@")"
    ((${#packages[@]} > 0)) || return 0
    has_command apt-get && { [[ $(id -u) == 0 ]] || has_command sudo; } || return 1
    echo "Installing ${packages[*]}" >&2
    # One unreachable source fails the update, though the others may have all that is needed.
    apt_get update >&2 || true
    apt_get install -y --no-install-recommends "${packages[@]}" >/dev/null
}

need() {
    try_install "$@" || fail "cannot install what is missing. On Debian or Ubuntu, run as root:
    apt-get install $(missing "$@")"
}

want() {
    try_install "$@" || echo "Going on without: $(missing "$@")" >&2
}

need_toolchain() {
    need cmake=cmake make=make "${CXX:-c++}=g++" mpicc=libopenmpi-dev mpiexec=openmpi-bin
    has_header metis.h || want libmetis-dev
}

need_catch2() {
    has_header catch2/catch_version_macros.hpp || has_header catch2/catch.hpp ||
        [[ -n ${Catch2_ROOT-}${CMAKE_PREFIX_PATH-} ]] || need catch2
}

has_kokkos() { [[ -n ${Kokkos_ROOT-} ]] || has_header Kokkos_Core_fwd.hpp; }
need_kokkos() { has_kokkos || need libtrilinos-kokkos-dev; }
want_kokkos() { has_kokkos || want libtrilinos-kokkos-dev; }

# quietly COMMAND... shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# configure DIR ARGS... CMake reads CMAKE_GENERATOR only for a new folder, so one made by hand keeps its own.
configure() {
    if has_command ninja; then
        export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
    fi
    quietly cmake -S "$root" -B "$@"
}

# compile DIR ARGS...
compile() {
    cmake --build "$@" --parallel "$jobs" >&2
}
