#!/usr/bin/env bash
# Builds the CUDA version on an x86-64 Linux machine that has neither a GPU nor NVIDIA's toolkit,
# taking the toolkit from conda-forge with micromamba. With both, `cargo build --release --features
# cuda` is enough.
#
#   scripts/build-cuda.sh CAPABILITY [CARGO_COMMAND]...
#
# The capability is 75 (T4), 89 (4060 Ti), 90 (H100) or 120 (5070 Ti). Another command of cargo's,
# such as clippy or test, takes the place of build.

[ $# -ge 1 ] || { sed -n 's/^#   /usage: /p' "$0" >&2; exit 2; }
source "$(dirname "$0")/setup.sh"

toolkit=${CUDA_TOOLKIT:-$target/cuda-toolkit}
[ -x "$toolkit/bin/nvcc" ] || micromamba create -y -q -p "$toolkit" -c conda-forge cuda-version=13.0 \
    cuda-nvcc cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-nvrtc-dev libcublas-dev \
    libcurand-dev

export CUDA_ROOT=$toolkit/targets/x86_64-linux
export CUDA_HOME=$CUDA_ROOT CUDA_PATH=$CUDA_ROOT PATH=$PATH:$toolkit/bin CUDA_COMPUTE_CAP=$1
export LIBRARY_PATH=$CUDA_ROOT/lib:$CUDA_ROOT/lib/stubs
cargo "${2:-build}" --release --locked --features cuda --target-dir "$target/cuda" "${@:3}"
[ $# = 1 ] || exit 0
echo "Built $target/cuda/release/chessformer."
echo "It needs NVIDIA's driver, and the libraries in $CUDA_ROOT/lib on LD_LIBRARY_PATH."
