#!/usr/bin/env bash
# Trains every architecture for five minutes on one core, two at a time, into FOLDER. Then prints a
# line of JSON each for its training, its held-out positions, the puzzles and the ladder.
# Runs that FOLDER already holds are not trained again.
#
#   scripts/compare-architectures.sh FOLDER SHARDS PUZZLES.csv

[ $# = 3 ] || { sed -n 's/^#   /usage: /p' "$0" >&2; exit 2; }
caller=$PWD
source "$(dirname "$0")/setup.sh"
need_stockfish
need_chessformer
cd "$caller"
folder=$1 shards=$2 puzzles=$3

shape() {
    echo "chessformer-small --set model.num_blocks=$1 --set model.hidden_size=$2" \
        "--set model.intermediate_size=$(($2 * 11 / 4))"
}
runs=(
    "moveformer quickstart --set model.dropout=0 --set train.weight_decay=0.1"
    "cnn cnn-small"
    "resnet resnet-small"
    "recurrent recurrent-small"
    "chessformer-deep $(shape 8 64)"
    "chessformer-wide $(shape 2 128)"
    "chessformer-deep-concatenated $(shape 8 64) --set model.embeddings=concatenated"
    "chessformer-wide-concatenated $(shape 2 128) --set model.embeddings=concatenated"
)

train() {
    local name=$1
    shift
    [ -s "$folder/$name.json" ] ||
        "$chessformer" train-sl --json --threads 1 --data "$shards" -o "$folder/$name" --resume \
            --set train.minutes=5 --set train.checkpoint_every=100000 --config "$@" >"$folder/$name.json"
}

mkdir -p "$folder"
for ((at = 0; at < ${#runs[@]}; at += 2)); do
    # shellcheck disable=SC2086
    train ${runs[at]} &
    # shellcheck disable=SC2086
    train ${runs[at + 1]}
    wait $!
done

for run in "${runs[@]}"; do
    model=$folder/${run%% *}
    cat "$model.json"
    "$chessformer" eval --json --model "$model" positions "$shards"
    "$chessformer" eval --json --model "$model" puzzles "$puzzles"
    "$chessformer" eval --json --model "$model" --games 40
done
