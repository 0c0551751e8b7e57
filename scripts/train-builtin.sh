#!/usr/bin/env bash
# Rebuilds the built-in model, into FOLDER/run/best. Copy that folder's files to assets/model.
# Every position of each TEST_SET is kept out of training.
#
#   scripts/train-builtin.sh FOLDER GAMES.pgn TRAINING_PUZZLES.csv [TEST_SET]...

[ $# -ge 3 ] || { sed -n 's/^#   /usage: /p' "$0" >&2; exit 2; }
caller=$PWD
source "$(dirname "$0")/setup.sh"
need_stockfish
need_chessformer
config=$PWD/configs/moveformer.toml
cd "$caller"

folder=$1 games=$2 puzzles=$3
shift 3
options=(--overwrite)
for test_set in "$@"; do options+=(--exclude "$test_set"); done

step annotate "$games" -o "$folder/games.jsonl.zst" --sample 0.18 --limit 600000
step annotate "$puzzles" -o "$folder/puzzles.jsonl.zst" --limit 150000
step tokenize "$folder/games.jsonl.zst" -o "$folder/games" "${options[@]}"
step tokenize "$folder/puzzles.jsonl.zst" -o "$folder/puzzles" "${options[@]}"
step train-sl --config "$config" --data "$folder/games:4" --data "$folder/puzzles:1" \
    -o "$folder/run" --resume
