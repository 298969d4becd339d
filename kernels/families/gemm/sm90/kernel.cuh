// The GEMM on Hopper: D = A * B^T on the pipeline of kernels/device/pipeline/sm90.cuh, which says
// what each warp does and who waits at each barrier. A kernel's Config picks one of each policy:
//
//   Scheduler   DenseScheduler, IndexScheduler or ListScheduler, by how its groups are described
//   Loader      Loader, whose helpers copy the scales of FP8
//   MainLoop    Fp8Loop or Bf16Loop
//   Epilogue    Epilogue, or StagedEpilogue for large bf16 tiles
//
// Under PDL a dense kernel prefetches its first weights before the predecessor ends. A grouped one
// must first wait for its groups, unless its scheduler knows that they are final.
#pragma once

#include "kernels/device/pipeline/sm90.cuh"
#include "kernels/families/gemm/scheduler.cuh"
#include "kernels/families/gemm/sm90/bf16_loop.cuh"
#include "kernels/families/gemm/sm90/fp8_loop.cuh"
#include "kernels/families/gemm/sm90/loader.cuh"
#include "kernels/families/gemm/sm90/staged_epilogue.cuh"
