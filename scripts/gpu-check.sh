#!/usr/bin/env bash
# Compares a GPU's outputs and gradients with the CPU's for every architecture, then times
# training. It goes on past a failure, and fails at the end.
#
#   scripts/gpu-check.sh [--device cuda[:N]]     --device cpu rehearses it without a GPU
#
# It builds the program, unless CHESSFORMER names one.

device=cuda
if [ $# = 2 ] && [ "$1" = --device ]; then
    device=$2
elif [ $# != 0 ]; then
    sed -n 's/^#   /usage: /p' "$0" >&2
    exit 2
fi
source "$(dirname "$0")/setup.sh"
need_stockfish
if [ "$device" != cpu ] && [ -z "${CHESSFORMER:-}" ]; then
    cargo build --release --locked --features cuda --target-dir "$target/cuda"
    CHESSFORMER=$target/cuda/release/chessformer
fi
need_chessformer

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failures=0
attempt() {
    step --device "$device" "$@" || failures=$((failures + 1))
}

nvidia-smi --query-gpu=name,memory.total,compute_cap --format=csv,noheader 2>/dev/null || true
precisions=(f32)
# A T4 and most CPUs have no bf16, which is no fault of theirs.
if [ "$device" = cpu ]; then
    ! grep -qs avx512_bf16 /proc/cpuinfo || precisions+=(bf16)
elif ! nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -q '^7\.'; then
    precisions+=(bf16)
fi
for precision in "${precisions[@]}"; do
    attempt check-device --precision "$precision"
done

step --device cpu annotate --self-play 200 --limit 8000 --depth 3 -o "$work/labels.jsonl"
step tokenize "$work/labels.jsonl" -o "$work/shards" --validation 0.05
for config in quickstart {chessformer,recurrent,cnn,resnet}-small; do
    for precision in "${precisions[@]}"; do
        attempt train-sl --precision "$precision" --config "$config" --data "$work/shards" \
            -o "$work/$config-$precision" --set train.minutes=0.2
    done
done
if [ "$device" != cpu ]; then
    attempt train-sl --config chessformer --data "$work/shards" -o "$work/full" --set train.minutes=0.5
fi

printf '\n%s checks failed on %s.\n' "$failures" "$device"
[ "$failures" = 0 ]
