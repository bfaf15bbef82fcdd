#!/bin/bash
# Usage: run.sh FUZZER SECONDS [TARGET...]
# Fuzzes each target for so long. Its corpus, its log and any input that breaks it stay beside the program.
set -eu
fuzzer=$1 seconds=$2
shift 2
ulimit -m 65536  # The engine then refuses a tensor of over 64 MB. A valid file may ask for gigabytes, which is slow.
failed=0
for target in ${@:-$("$fuzzer")}; do
  work=$(dirname "$fuzzer")/fuzzing/$target
  mkdir -p "$work/corpus"
  if TENSORMILL_FUZZ_TARGET=$target TENSORMILL_FUZZ_SEEDS=$work/corpus "$fuzzer" "$work/corpus" \
    -max_total_time="$seconds" -timeout=10 -artifact_prefix="$work/" > "$work/log" 2>&1; then
    echo "$target: $(tail -n 1 "$work/log")"
  else
    echo "$target failed. To repeat it: TENSORMILL_FUZZ_TARGET=$target $fuzzer $(ls -t "$work"/*-* | head -n 1)"
    failed=1
  fi
done
exit $failed
