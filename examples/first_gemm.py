"""One FP8 GEMM from PyTorch. With no Kiln service on the node, a private daemon starts itself."""

import torch

import kiln

x = torch.randn(128, 7168, device="cuda")
weights = torch.randn(4096, 7168, device="cuda")
y = torch.empty(128, 4096, device="cuda", dtype=torch.bfloat16)

kiln.fp8_gemm(*kiln.quantize_activations(x), *kiln.quantize_weights(weights), y)

exact = x @ weights.T
print(f"relative error, nearly all of it from quantising: {(y - exact).norm() / exact.norm():.3f}")
