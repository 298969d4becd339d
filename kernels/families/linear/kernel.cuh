// A block-FP8 linear layer on Hopper, from BF16: a launch of the quantiser, and then the GEMM of
// kernels/families/gemm/sm90/kernel.cuh, whose first weights arrive meanwhile under PDL. That costs
// about a microsecond more than the GEMM alone. Quantising within each of its blocks measures no
// faster for one row, and 1.2 to 1.7 times slower for eight.
//
// A gated layer has GatedBoxes load its weights, and GatedEpilogue apply SwiGLU.
// The widest gated tiles hold whole blocks of their output, and can quantise it. After any other,
// an FP8 output takes one more launch of the quantiser.
#pragma once

#include "kernels/families/gemm/sm90/kernel.cuh"
#include "kernels/families/linear/gated.cuh"
