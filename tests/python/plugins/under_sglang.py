"""Makes SGLang's own layers, in a process that has loaded its plug-ins."""

from types import SimpleNamespace

import gpu_host
import torch

gpu_host.pretend(made_up=["sgl_kernel"])
torch.cuda.is_available = lambda: True

from sglang.srt.layers.linear import ReplicatedLinear
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.quantization.fp8 import Fp8Config
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import SpawnRanks, get_parallel, publish
from sglang.srt.server_args import ServerArgs

DETERMINISM = "SGLANG_ENABLE_DETERMINISTIC_INFERENCE"
BLOCK_FP8 = Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[128, 128])

load_plugins()
publish(ServerArgs(model_path="dummy", device="cpu"), role="test", ranks=SpawnRanks(world_rank=0))
get_parallel().override_permanently(tp_group=SimpleNamespace(world_size=1, rank_in_group=0))
torch.cuda.is_available = lambda: False  # SGLang has seen it, and torch.compile would use it.


def linear(n, k, **options):
    return ReplicatedLinear(k, n, quant_config=BLOCK_FP8, **options)


def experts(count, hidden, width, top_k, **options):
    return FusedMoE(count, hidden, width, 0, top_k, quant_config=BLOCK_FP8, **options)


def finish_loading(layer):
    layer.quant_method.process_weights_after_loading(layer)
    return layer


def run_experts(layer, x, ids, weights):
    return layer(x, StandardTopKOutput(weights, ids, None))


def leave_the_sum_to_the_model(layer):
    layer.quant_method.runner.config.no_combine = True
