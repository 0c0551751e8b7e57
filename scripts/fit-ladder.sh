#!/usr/bin/env bash
# Measures the ratings of the ladder's rungs, which src/arena/ladder.rs holds. Each rung plays the
# two above it. Twenty games a pairing take about half an hour on two cores; Ctrl-C reports
# on the games so far.
#
#   scripts/fit-ladder.sh [GAMES [eval's options]]
set -euo pipefail

rungs=(random)
for share in 0.85 0.7 0.55 0.4 0.25 0.1; do rungs+=("stockfish:skill=0,random=$share"); done
for level in {0..10}; do rungs+=("stockfish:skill=$level"); done
for nodes in 16000 32000 64000; do rungs+=("stockfish:nodes=$nodes"); done

exec "${CHESSFORMER:-chessformer}" eval tournament "${rungs[@]}" --reach 2 --games "${1:-60}" "${@:2}"
