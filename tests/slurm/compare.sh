#!/usr/bin/env bash
# Run one table locally and on the one-node Slurm, and require identical results.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
flags=("$here/../../src/multimix/datasets/prostate.csv" --id patient --drop stage,rx,dtime,dead --k 1-3 --bootstrap 20)

"$here/cluster.sh" start
trap '"$here/cluster.sh" stop; rm -rf "$scratch"' EXIT
multimix run "${flags[@]}" --out "$scratch/local" >/dev/null
multimix run "${flags[@]}" --out "$scratch/slurm" --slurm -- \
    --slurm-status-command squeue --slurm-no-account --slurm-init-seconds-before-status-checks 2
jobs=$(squeue --noheader --states COMPLETED | wc -l)
[ "$jobs" -gt 0 ]
diff --recursive --exclude work --exclude '.snakemake*' "$scratch/local" "$scratch/slurm"
echo "$jobs Slurm jobs gave the same files as the local run."
