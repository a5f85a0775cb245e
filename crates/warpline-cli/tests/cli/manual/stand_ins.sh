# Read before each shell block of the manual. `warpline` is the real command, on a small job. The other
# functions stand in for tools that are slow, change the machine or may be absent.
# $REPOSITORY is the checkout, $WARPLINE the binary, and $METADATA a file with `cargo metadata`.
set -eu
PATH=$PWD/bin:$PATH

warpline() {
    previous='' epochs='--epochs 1'
    for argument; do
        shift
        case "$previous $argument" in
            '--random '*) argument=200 ;;
            '--device cuda') argument=sim:1 ;;
            '--epochs '*) epochs='' ;;
        esac
        set -- "$@" "$argument"
        previous=$argument
    done
    [ "$1 ${2-}" = 'tune fit' ] || epochs=''
    "$WARPLINE" "$@" $epochs
}

fail() {
    echo "$*" >&2
    exit 1
}

# Checks that the packages, targets and features exist, and runs the programs that take our arguments.
cargo() {
    previous='' program=''
    while [ $# -gt 0 ] && [ "$1" != -- ]; do
        case $previous in
            -p | --example | --test) grep -q "\"name\":\"$1\"" "$METADATA" || fail "cargo has no $previous $1" ;;
            --features) grep -q "\"$1\":\[" "$METADATA" || fail "cargo has no feature $1" ;;
            --path) [ -f "$REPOSITORY/$1/Cargo.toml" ] || fail "there is no crate in $1" ;;
            --bin) program=$1 ;;
        esac
        previous=$1
        shift
    done
    case $program in
        '') ;;
        warpline) shift && warpline "$@" ;;
        # An engine's tuner has the arguments of `warpline tune`. Status 2 says that they are wrong.
        tuner) shift && { warpline tune "$@" --engine ./absent || [ $? = 1 ]; } ;;
        *) fail "cargo has no --bin $program" ;;
    esac
}

# Runs the command as the only rank.
mpirun() {
    while [ "$1" != warpline ] && [ "$1" != sh ]; do shift; done
    if [ "$1" = sh ]; then (OMPI_COMM_WORLD_RANK=0 && eval "$3"); else "$@"; fi
}
srun() { mpirun "$@"; }
SLURM_CPUS_PER_TASK=1

pip() { [ "$*" = 'install .' ] && [ -f "$REPOSITORY/pyproject.toml" ]; }
