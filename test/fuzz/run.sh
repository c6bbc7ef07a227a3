#!/bin/sh
# Fuzzes one target: run.sh BUILD_DIRECTORY TARGET [LIBFUZZER_OPTION...]
# The corpus persists in BUILD_DIRECTORY, so a later run resumes from it.
set -eu

build_directory=$1
target=$2
shift 2
mkdir -p "$build_directory/corpus/$target" "$build_directory/found"

# The targets rewrite their files for each input, which is much faster on tmpfs.
[ ! -w /dev/shm ] || export TMPDIR="${TMPDIR:-/dev/shm}"
export FUZZ_TARGET="$target" OPENBLAS_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1

export ASAN_OPTIONS="${ASAN_OPTIONS:-quarantine_size_mb=32:malloc_context_size=4}"

exec "$build_directory/fuzzer" -max_len=8192 -timeout=10 -malloc_limit_mb=256 -print_final_stats=1 \
    -len_control=100 -entropic_scale_per_exec_time=1 \
    -artifact_prefix="$build_directory/found/$target-" "$@" \
    "$build_directory/corpus/$target" "$build_directory/seeds/$target" "test/data/fuzz/$target"
