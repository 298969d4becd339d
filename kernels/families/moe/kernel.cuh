// A whole expert layer on Hopper: out[t] = sum over t's experts e of
//
//     weight[t, e] * down[e] * SwiGLU(gate_up[e] * x[t])
//
// Its two products are those of kernels/families/linear/kernel.cuh, and combine.cuh adds up their
// results. What comes before that depends on how many rows an expert is expected to get:
//
//                    dispatch   gate_up                   quantiser   down
//   a token or two   no         quantises x, gives BF16   no          quantises its input
//   a few rows       yes        gives BF16                yes         reads FP8
//   many rows        yes        gives FP8                 no          reads FP8
//
// All three give the same bits. SwiGLU rounds where vLLM's does, since any other rounding tips
// activations to the next FP8, and so moves the engine's logits further from stock's.
#pragma once

#include "kernels/families/linear/kernel.cuh"
#include "kernels/families/moe/combine.cuh"
#include "kernels/families/moe/dispatch.cuh"
#include "kernels/families/moe/quantising_loop.cuh"
