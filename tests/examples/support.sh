# shellcheck shell=bash
# What the scripts in this folder share. HALYARD_BUILD names the build folder; by default it is build/.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=${HALYARD_BUILD:-$here/../../build}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
touch "$scratch/out" "$scratch/err"
latest=""

# Open MPI otherwise sleeps for seconds after a rank has exited with a failure.
export OMPI_MCA_odls_base_sigkill_timeout=0
# Launchers that start at the same time race for Open MPI's folder there.
export TMPDIR=$scratch

fail() {
    {
        echo "FAILED: $*"
        [[ -z $latest ]] || echo "after: $latest"
        cat "$scratch/out" "$scratch/err"
    } >&2
    exit 1
}

[[ -x $build/launch ]] || fail "$build is not a build folder; set HALYARD_BUILD"

# attempt RANKSxTHREADS NAME [ARGS] runs halyard-NAME, and leaves its exit status in $status.
attempt() {
    latest="$1 halyard-${*:2}"
    status=0
    OMP_NUM_THREADS=${1#*x} timeout 600 "$build/launch" "${1%x*}" "$build/bin/halyard-$2" "${@:3}" \
        >"$scratch/out" 2>"$scratch/err" </dev/null || status=$?
}

# The same for a run that must succeed.
run() {
    attempt "$@"
    ((status == 0)) || fail "exit status $status"
}

# refuse STATUS MESSAGE RANKSxTHREADS NAME [ARGS]: the run must fail with one message, which contains MESSAGE.
refuse() {
    attempt "${@:3}"
    ((status == $1)) || fail "exit status $status, not $1"
    [[ $(grep -c "^halyard-$4: " "$scratch/err") == 1 ]] || fail "not exactly one message"
    grep -qF -- "$2" "$scratch/err" || fail "no message with: $2"
}

# value KEY prints what the latest run reported.
value() {
    sed -n "s/^$1: //p" "$scratch/out" | tr -d '\r' | grep . || fail "no line '$1:'"
}

# expect KEY REGEX
expect() {
    [[ $(value "$1") =~ ^($2)$ ]] || fail "$1 does not match: $2"
}

# expect_near KEY NUMBER RELATIVE_TOLERANCE
expect_near() {
    expect "$1" '[0-9.]+(e[-+][0-9]+)?'
    LC_ALL=C awk -v got="$(value "$1")" -v want="$2" -v tolerance="$3" \
        'BEGIN { exit !(want == 0 ? got == 0 : (got / want - 1) ^ 2 <= tolerance ^ 2) }' || fail "$1 is not within $3 of $2"
}
