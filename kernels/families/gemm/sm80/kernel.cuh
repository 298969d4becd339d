// The GEMM on any GPU from sm_80 on: D = A * B^T on the pipeline of
// kernels/device/pipeline/sm80.cuh, which gives the one barrier and the PDL rule. It shares its
// schedulers and its plain epilogue with the Hopper kernel.
#pragma once

#include "kernels/families/gemm/epilogue.cuh"
#include "kernels/families/gemm/scheduler.cuh"
#include "kernels/families/gemm/sm80/loader.cuh"
#include "kernels/families/gemm/sm80/main_loops.cuh"
