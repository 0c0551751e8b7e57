#!/usr/bin/env bash
# From nothing to a trained, rated network, with no download: label, tokenize, train, rate.
# Run it again and it goes on where it stopped.
#
#   scripts/quickstart.sh [FOLDER]

folder=quickstart
[ $# = 0 ] || folder=$(mkdir -p "$1" && cd "$1" && pwd) || exit
source "$(dirname "$0")/setup.sh"
need_stockfish
need_chessformer

step annotate --self-play 4000 --sample 0.3 --limit 100000 -o "$folder/labels.jsonl.zst"
step tokenize "$folder/labels.jsonl.zst" -o "$folder/shards" --overwrite
step train-sl --config configs/quickstart.toml --data "$folder/shards" -o "$folder/run" --resume
step eval --model "$folder/run" --games 40

printf '\nPlay it: %q play --model %q\n' "$chessformer" "$folder/run"
