#!/usr/bin/env bash
# Rebuilds the built-in model, into FOLDER/model. Copy that folder's files to assets/model.
# Every position of each TEST_SET is kept out of training. Labelling takes about four core-hours,
# and the first run wants a GPU: set CHESSFORMER to a CUDA build. Run it again and it resumes.
# LABELS and STEPS, those of the first run, change the size of every stage.
#
#   scripts/train-builtin.sh FOLDER GAMES_FOLDER TRAINING_PUZZLES.csv [TEST_SET]...

[ $# -ge 3 ] || { sed -n 's/^#   /usage: /p' "$0" >&2; exit 2; }
caller=$PWD
source "$(dirname "$0")/setup.sh"
need_stockfish
need_zstd
need_chessformer
need_python chess
scripts=$PWD/scripts
cd "$caller"

folder=$1 games=$2 puzzles=$3 labels=${LABELS:-3100000} steps=${STEPS:-36000}
shift 3
options=(--overwrite --validation 0.005)
for test_set in "$@"; do options+=(--exclude "$test_set"); done

# The header, and the puzzles whose rating passes a test.
puzzles_rated() { zstd -dcf "$puzzles" | awk -F, "NR == 1 || \$4 $1"; }
# pack NAME INPUT...
pack() { step tokenize "${@:2}" -o "$folder/$1" "${options[@]}"; }
# average NAME CHECKPOINT...
average() { [ -d "$folder/$1" ] || step average "${@:2}" -o "$folder/$1" --half; }
# tune RUN STEPS OPTION... takes a run that far, at full size, and keeps its weights as RUN-STEPS.
tune() {
    [ -d "$folder/$1-$2" ] || step train-sl --config builtin-doubts -o "$folder/$1" --resume \
        --set train.steps=$((($2 * steps + 35999) / 36000)) "${@:3}"
    average "$1-$2" "$folder/$1/latest"
}

# 1. Games and puzzles.
step annotate "$games"/*.pgn* -o "$folder/games.jsonl.zst" --sample 0.65 --limit "$labels"
step annotate --self-play 100000 --sample 0.5 --random-moves 0.1 -o "$folder/own.jsonl.zst" \
    --player model:builtin,temperature=0.7 --limit $((labels / 25))
puzzles_rated '< 1500' | step annotate - -o "$folder/easy.jsonl.zst"
puzzles_rated '>= 1500' | step annotate - -o "$folder/hard.jsonl.zst"
pack games "$folder"/{games,own}.jsonl.zst
pack easy "$folder/easy.jsonl.zst"
pack hard "$folder/hard.jsonl.zst"
step train-sl --config builtin -o "$folder/first" --set train.steps="$steps" --resume \
    --data "$folder/games:88" --data "$folder/easy:6" --data "$folder/hard:6"

# 2. That model plays on from where the puzzles' games went wrong, and Stockfish settles its doubts.
first=$folder/first/latest
doubts=(annotate --self-play 900000 --from "$puzzles" --doubts --random-moves 0)
step "${doubts[@]}" -o "$folder/deep.jsonl.zst" --limit $((labels * 24 / 100)) \
    --plies 8 --player "model:$first,temperature=1.2" --depth 7 --lines 2
step "${doubts[@]}" -o "$folder/wide.jsonl.zst" --limit $((labels / 10)) \
    --plies 14 --player "model:$first,temperature=1" --seed 1
# It also reaches the puzzles themselves, which would raise their share.
options+=(--exclude "$folder/easy.jsonl.zst" --exclude "$folder/hard.jsonl.zst")
pack doubts "$folder"/{deep,wide}.jsonl.zst
mix=(--model "$first" --data "$folder/doubts:54" --data "$folder/games:27"
    --data "$folder/easy:2" --data "$folder/hard:17")
tune short 400 "${mix[@]}" --set train.learning_rate=4e-4
tune long 2500 "${mix[@]}" --set train.min_learning_rate=3e-4
tune long 5000 "${mix[@]}"
average tuned "$folder"/{short-400,long-2500,long-5000}

# 3. A steady rate, whose noise the mean removes. Variants count as puzzles.
zstd -dc "$folder"/{easy,hard}.jsonl.zst | "$python" "$scripts/vary_puzzles.py" |
    step annotate - -o "$folder/variants.jsonl.zst"
pack variants "$folder/variants.jsonl.zst" --sharp
pack sharp "$folder"/{deep,wide}.jsonl.zst --sharp
tune steady 1200 --model "$folder/tuned" --set model.dropout=0.1 \
    --set train.schedule=constant --set train.warmup_steps=24 \
    --set train.checkpoint_every=25 --set train.keep=48 \
    --data "$folder/doubts:36" --data "$folder/sharp:15" --data "$folder/games:30" \
    --data "$folder/hard:10" --data "$folder/variants:9"
average settled "$folder/steady/average"
average model "$folder"/{settled,settled,settled,tuned,tuned}
