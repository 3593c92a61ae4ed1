# shellcheck shell=bash
# Sourced by the checks, which run in the repository root with a scratch folder.
set -euo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../cmake/setup.sh"
cd "$root"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$PATH:/usr/local/cuda/bin:/opt/rocm/bin

# project_files PATTERN lists the files whose path matches an extended regular expression.
project_files() {
    find .ci cmake examples include tests -type f | sort | grep -E "$1" || true
}

# Open MPI's wrapper and MPICH's both take -show.
mpi_include_folders() {
    mpicc -show | tr ' ' '\n' | sed -n 's/^-I//p'
}
