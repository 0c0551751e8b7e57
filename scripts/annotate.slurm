#!/usr/bin/env bash
#SBATCH --job-name=annotate
#SBATCH --array=1-32
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
#SBATCH --requeue
#
# Labels one file of games on many machines. The parts share no position, and each one resumes.
#
#   sbatch scripts/annotate.slurm games.pgn.zst labels --sample 0.1
#   chessformer tokenize labels/*.jsonl.zst -o shards

set -euo pipefail
games=$1 folder=$2
shift 2
# As many as the whole array above, even when only some of its tasks are submitted again.
parts=${PARTS:-32}
chessformer annotate "$games" -o "$folder/$SLURM_ARRAY_TASK_ID.jsonl.zst" \
    --part "$SLURM_ARRAY_TASK_ID/$parts" --threads "$SLURM_CPUS_PER_TASK" "$@"
