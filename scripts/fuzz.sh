#!/usr/bin/env bash
# Fuzzes each parser with libFuzzer, and stops at the first input that crashes or hangs one.
# Corpora and such inputs stay in target/fuzz. It needs a C++ compiler.
#
#   scripts/fuzz.sh [SECONDS] [shards|text|binary|players|engine|commands]...

# As cargo's wrapper round rustc, it gives this crate alone coverage and checked arithmetic.
if [ -n "${FUZZ_BUILD:-}" ]; then
    coverage=(level=4 inline-8bit-counters pc-table trace-compares)
    [[ " $* " = *" --crate-name build_script_build "* ]] && exec "$@"
    exec "$@" -Cpasses=sancov-module -Cdebug-assertions -Coverflow-checks \
        "${coverage[@]/#/-Cllvm-args=-sanitizer-coverage-}"
fi

source "$(dirname "$0")/setup.sh"
seconds=${1:-600}
parsers=("${@:2}")
[ $# -gt 1 ] || parsers=(shards text binary players engine commands)
FUZZ_BUILD=1 RUSTC_WORKSPACE_WRAPPER=$PWD/scripts/fuzz.sh \
    cargo build --release --locked --features fuzz --bin fuzz

for parser in "${parsers[@]}"; do
    folder=$target/fuzz/$parser
    mkdir -p "$folder/corpus"
    if [ "$parser" = shards ]; then
        # The stored sample without its header, after the lowest byte of its count.
        for shard in tests/stored/1/shards/*.shard; do
            { head -c 13 "$shard" | tail -c 1; tail -c +25 "$shard"; } >"$folder/corpus/${shard##*/}"
        done
    else
        cp "tests/fuzz/seeds/$parser"/* "$folder/corpus"
    fi
    (cd "$folder" && PARSER=$parser RAYON_NUM_THREADS=1 "$target/release/fuzz" corpus \
        -max_total_time="$seconds" -timeout=60 -close_fd_mask=3 -verbosity=0 -print_final_stats=1)
done
