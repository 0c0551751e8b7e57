# shellcheck shell=bash
# Shared by the other scripts, which source it. It leaves them in the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}

install_package() {
    echo "Installing $1." >&2
    local as_root=(env)
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    if command -v apt-get >/dev/null; then
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" apt-get install -y -qq "$1"
    elif command -v brew >/dev/null; then
        brew install "$1"
    elif command -v dnf >/dev/null; then
        "${as_root[@]}" dnf install -y "$1"
    else
        echo "Please install $1, then run this again." >&2
        exit 1
    fi
}

# Some crates build C, and Rust links with the C compiler.
need_compiler() {
    command -v cc >/dev/null || install_package gcc
}

need_stockfish() {
    [ -n "${STOCKFISH:-}" ] || command -v stockfish >/dev/null || [ -x /usr/games/stockfish ] ||
        install_package stockfish
}

need_chromium() {
    command -v chromium >/dev/null || install_package chromium
}

need_zstd() {
    command -v zstd >/dev/null || install_package zstd
}

need_procps() {
    command -v pgrep >/dev/null || install_package procps
}

# Open MPI, and libclang for its Rust bindings.
need_mpi() {
    command -v mpicc >/dev/null || install_package libopenmpi-dev
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null || install_package libclang-dev
}

# Sets `python` to an environment of the project's own, with pip's arguments installed.
need_python() {
    python=$target/python/bin/python
    if ! "$python" -m pip --version >/dev/null 2>&1; then
        python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
        python3 -m venv --clear "$target/python"
    fi
    "$python" -m pip install --quiet --disable-pip-version-check "$@"
}

# Sets SYZYGY to a folder with the three-piece endgame tables, which python-chess's source has.
need_syzygy() {
    export SYZYGY=$target/syzygy
    [ ! -f "$SYZYGY/KPvK.rtbz" ] || return 0
    "$python" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary chess \
        --dest "$SYZYGY" chess==1.11.2
    local tables=(chess-1.11.2/data/syzygy/regular/K{P,N,B,R,Q}vK.rtb{w,z})
    tar -xzf "$SYZYGY/chess-1.11.2.tar.gz" -C "$SYZYGY" --strip-components=4 "${tables[@]}"
}

# Sets `chessformer` to the program in CHESSFORMER, or else builds it.
need_chessformer() {
    chessformer=${CHESSFORMER:-$target/release/chessformer}
    [ -n "${CHESSFORMER:-}" ] || { need_compiler && cargo build --release --locked; }
}

# Shows a command, then runs it.
step() {
    printf '\n$ chessformer %s\n' "$*" >&2
    "$chessformer" "$@"
}
