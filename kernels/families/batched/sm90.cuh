#pragma once

#include "kernels/families/batched/scheduler.cuh"
#include "kernels/families/gemm/sm90/kernel.cuh"
