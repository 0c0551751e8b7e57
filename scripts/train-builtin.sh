#!/usr/bin/env bash
# Rebuilds the built-in model, into FOLDER/model. Copy that folder's files to assets/model.
# Every position of each TEST_SET is kept out of training. Labelling takes about two core-hours,
# and training wants a GPU: set CHESSFORMER to a CUDA build. Run it again and it resumes.
# LABELS and STEPS change its size.
#
#   scripts/train-builtin.sh FOLDER GAMES_FOLDER TRAINING_PUZZLES.csv [TEST_SET]...

[ $# -ge 3 ] || { sed -n 's/^#   /usage: /p' "$0" >&2; exit 2; }
caller=$PWD
source "$(dirname "$0")/setup.sh"
need_stockfish
need_chessformer
need_python numpy safetensors
cd "$caller"

folder=$1 games=$2 puzzles=$3
shift 3
options=(--overwrite --validation 0.005)
for test_set in "$@"; do options+=(--exclude "$test_set"); done

step annotate "$games"/*.pgn* -o "$folder/games.jsonl.zst" --sample 0.65 --limit "${LABELS:-3100000}"
step annotate --self-play 100000 --sample 0.5 --random-moves 0.1 -o "$folder/own.jsonl.zst" \
    --player model:builtin,temperature=0.7 --limit $((${LABELS:-3100000} / 25))
step annotate "$puzzles" -o "$folder/puzzles.jsonl.zst"
step tokenize "$folder"/{games,own}.jsonl.zst -o "$folder/games" "${options[@]}"
step tokenize "$folder/puzzles.jsonl.zst" -o "$folder/puzzles" "${options[@]}"
step train-sl --config builtin --data "$folder/games:88" --data "$folder/puzzles:12" -o "$folder/run" \
    --set train.steps="${STEPS:-36000}" --resume

# In f16 the weights take half the room in the binary.
mkdir -p "$folder/model"
cp "$folder/run/latest/config.json" "$folder/model"
"$python" -c 'import sys
from safetensors.numpy import load_file, save_file
halved = {name: tensor.astype("float16") for name, tensor in load_file(sys.argv[1]).items()}
save_file(halved, sys.argv[2], {"format": "pt"})' "$folder"/{run/latest,model}/model.safetensors
