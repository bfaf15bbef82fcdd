#!/bin/bash
# Runs the GPU tests and the op table on the simulator. Where the CUDA toolkit is present, ptxas then assembles a sample
# of their kernels.
# Usage: run_tests.sh BUILD_FOLDER PYTHON
# TENSORMILL_SIMULATOR_PTX_ONE_IN=1 assembles them all.
set -euo pipefail
build=$(realpath "$1")
python=$2

if ptxas=$(PATH=$PATH:/usr/local/cuda/bin command -v ptxas); then
  libdevice=$(dirname "$(realpath "$ptxas")")/../nvvm/libdevice/libdevice.10.bc
  export TENSORMILL_SIMULATOR_LIBDEVICE=${TENSORMILL_SIMULATOR_LIBDEVICE:-$libdevice}
fi
if [[ -n $ptxas && -f $TENSORMILL_SIMULATOR_LIBDEVICE ]]; then
  folder=$build/ptx
  rm -rf "$folder"
  mkdir "$folder"
  export TENSORMILL_SIMULATOR_PTX=$folder TENSORMILL_SIMULATOR_PTX_ONE_IN=${TENSORMILL_SIMULATOR_PTX_ONE_IN:-12}
fi

export TENSORMILL_GPU_LIBRARY=$build/libgpu_simulator.so TENSORMILL_TEST_DEVICE=/gpu:0
"$build/tensormill_gpu_tests" --gtest_brief=1
"$python" -m pytest -q --numprocesses 2 --dist worksteal tests/python/op_table/test_op_table.py::test_case

if [[ ! -v folder ]]; then
  echo "No kernels were assembled, since ptxas or libdevice is missing."
  exit
fi
for target in sm_80 sm_90; do
  files=("$folder"/*."$target".ptx)
  printf '%s\0' "${files[@]}" | xargs -0 -n1 -P"$(nproc)" "$ptxas" --gpu-name "$target" --warning-as-error -o /dev/null
  echo "ptxas assembled ${#files[@]} kernels for $target."
done
