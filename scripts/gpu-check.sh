#!/usr/bin/env bash
# Tries a GPU on every architecture: outputs and gradients against the CPU's, a little learning in
# each precision, a resume, self-play and a match. Then it prints speed and peak memory beside
# PyTorch, if Python has it. It goes on past a failure, and fails at the end.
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
# Runs a command, and shows all that it printed only if it fails.
check() {
    local name=$1
    shift
    if "$@" >"$work/output" 2>&1; then
        echo "ok      $name"
    else
        echo "FAILED  $name"
        sed 's/^/        /' "$work/output"
        failures=$((failures + 1))
    fi
}
on_device() {
    "$chessformer" --device "$device" "$@"
}
# Trains a config up to a step, and fails unless the loss fell since the checkpoint before.
learn() {
    local config=$1 precision=$2 steps=$3
    on_device train-sl --config "$config" --precision "$precision" --data "$work/shards" --resume \
        -o "$work/$config-$precision" --set train.steps="$steps" --set train.batch_size=64 \
        --set train.checkpoint_every=20 &&
        python3 -c 'import json, sys
*_, before, last = map(json.loads, open(sys.argv[1]))
sys.exit(last["step"] != int(sys.argv[2]) or not last["train"]["loss"] < before["train"]["loss"])' \
            "$work/$config-$precision/metrics.jsonl" "$steps"
}

small=(quickstart {chessformer,recurrent,cnn,resnet}-small)
if [ "$device" = cpu ]; then
    precisions=(f32)
    ! grep -qs avx512_bf16 /proc/cpuinfo || precisions+=(bf16)
    timed=(quickstart,model.dropout=0)
else
    nvidia-smi --query-gpu=name,memory.total,compute_cap --format=csv,noheader || true
    precisions=(f32 f16)
    # A T4 has neither of these, which is no fault of its own.
    nvidia-smi --query-gpu=compute_cap --format=csv,noheader | grep -q '^7\.' || precisions+=(tf32 bf16)
    timed=(quickstart,model.dropout=0 chessformer,train.batch_size=384 recurrent,train.micro_batch=256 cnn
        resnet,train.batch_size=1024)
fi

check "annotate" on_device annotate --self-play 200 --limit 8192 --depth 3 -o "$work/labels.jsonl"
check "tokenize" on_device tokenize "$work/labels.jsonl" -o "$work/shards" --validation 0.05
for precision in "${precisions[@]}"; do
    check "outputs, gradients and a step in $precision" on_device check-device --precision "$precision"
    cat "$work/output"
done
for config in "${small[@]}"; do
    for precision in "${precisions[@]}"; do
        check "$config learns in $precision" learn "$config" "$precision" 40
    done
    run=$work/$config-$precision
    check "$config resumes" learn "$config" "$precision" 60
    # It has no value head.
    [ "$config" = recurrent-small ] || check "$config plays itself" on_device train-rl --config rl \
        --model "$run" -o "$run-rl" --set train.steps=4 --set train.batch_size=256 --set rl.games=8 \
        --set rl.max_plies=60 --set rl.match_games=4 --set rl.value_warmup=1
    check "$config plays a match" on_device eval --model "$run" --opponent stockfish:depth=1 --games 4
done

if python3 -c 'import torch, safetensors' 2>/dev/null; then
    for model in "${timed[@]}"; do
        check "$model beside PyTorch" env CHESSFORMER="$chessformer" python3 scripts/compare.py \
            --device "$device" --labels "$work/labels.jsonl" --rows train --models "$model" \
            --rounds 1 --seconds 3 --no-compile
        grep '^| [ti]' "$work/output" || true
    done
else
    echo "not run: the timings, which need \`pip install torch safetensors\`"
fi

printf '\n%s checks failed on %s, in %s seconds.\n' "$failures" "$device" "$SECONDS"
[ "$failures" = 0 ]
