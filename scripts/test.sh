#!/usr/bin/env bash
# Runs every test, installing Stockfish, Chromium, Python packages and a few endgame tables if
# they are missing.
# Its arguments go to cargo: `--features mpi` adds the tests of several processes, and
# `--features cuda` those of the CUDA kernels.

source "$(dirname "$0")/setup.sh"
need_compiler
need_procps
need_stockfish
need_chromium
need_python -r tests/python/requirements.txt
need_syzygy

# Optimized, because the tests train networks.
cargo test --release --locked "$@"
# The kernels again, with the instructions of older processors.
for instructions in avx2-vnni avx2 portable; do
    CHESSFORMER_SIMD=$instructions cargo test --release --locked "$@" --lib -- ops:: device_check
done
CHESSFORMER=$target/release/chessformer "$python" -m unittest discover -s tests/python
