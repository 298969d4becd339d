// A whole expert layer on Hopper: out[t] = sum over t's experts e of
//
//     weight[t, e] * down[e] * SwiGLU(gate_up[e] * x[t])
//
// Its two products are those of kernels/families/linear/kernel.cuh. The launches depend on how many
// rows an expert is expected to get:
//
//                     dispatch   gate_up                     quantiser   down combine
//   a token or two       -       quantises x, gives BF16        -        quantises its input yes a
//   few rows each     yes      gives BF16                    yes       reads FP8               yes
//   many rows each      yes      gives FP8                      -        reads FP8 yes
//
// All three give the same bits.
#pragma once

#include "kernels/families/linear/kernel.cuh"
#include "kernels/families/moe/combine.cuh"
#include "kernels/families/moe/dispatch.cuh"
#include "kernels/families/moe/quantising_loop.cuh"
