"""Makes vLLM's own layers, in a process that has loaded its plug-ins."""

import itertools
import pkgutil
import tempfile
from types import SimpleNamespace
from unittest.mock import patch

import gpu_host
import torch

gpu_host.pretend()

import vllm.platforms.cuda

vllm.platforms._current_platform = vllm.platforms.cuda.NonNvmlCudaPlatform()

import vllm.third_party.deep_gemm
from vllm import distributed, envs
from vllm.config import DeviceConfig, VllmConfig, set_current_vllm_config
from vllm.lora.layers import MergedColumnParallelLinearWithLoRA, RowParallelLinearWithLoRA
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.layers.linear import ReplicatedLinear, RowParallelLinear
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.layers.quantization.fp8 import Fp8Config
from vllm.plugins import load_general_plugins

DETERMINISM = "VLLM_BATCH_INVARIANT"
BLOCK_FP8 = Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[128, 128])

# On Hopper, this leaves a weight's scales as they are.
torch.library.impl("deep_gemm::transform_sf_into_required_layout", "cpu", lambda sf, *_, **__: sf)
load_general_plugins()
CONFIG = VllmConfig(device_config=DeviceConfig("cpu"))
_layer_names = (f"layers.{number}.experts" for number in itertools.count())
with set_current_vllm_config(CONFIG), tempfile.TemporaryDirectory() as _folder:
    distributed.init_distributed_environment(1, 0, f"file://{_folder}/ranks", 0, "gloo")
    distributed.initialize_model_parallel(backend="gloo")
CONFIG.model_config = SimpleNamespace(dtype=torch.bfloat16, hf_text_config=None, is_moe=True)


def linear(n, k, **options):
    with set_current_vllm_config(CONFIG):
        return ReplicatedLinear(k, n, quant_config=BLOCK_FP8, **options)


def having_flashinfer():
    kernels = "vllm.model_executor.kernels.linear.fp8.flashinfer"
    return patch(f"{kernels}.is_flashinfer_fp8_blockscale_gemm_supported", lambda: True)


def compressed_tensors_linear(n, k):
    fp8 = {"num_bits": 8, "type": "float", "symmetric": True}
    group = {
        "targets": ["Linear"],
        "weights": fp8 | {"strategy": "block", "block_structure": [128, 128]},
        "input_activations": fp8 | {"strategy": "group", "group_size": 128, "dynamic": True},
    }
    checkpoint = {"format": "float-quantized", "config_groups": {"all": group}}
    with set_current_vllm_config(CONFIG):
        quantisation = get_quantization_config("compressed-tensors").from_config(checkpoint)
        return ReplicatedLinear(k, n, quant_config=quantisation, prefix="proj")


def experts(count, hidden, width, top_k, **options):
    with set_current_vllm_config(CONFIG):
        options.update(quant_config=BLOCK_FP8, prefix=next(_layer_names))
        return FusedMoEFactory(count, top_k, hidden, width, **options).routed_experts


def mlp(model, hidden, width):
    with set_current_vllm_config(CONFIG):
        make = pkgutil.resolve_name(f"vllm.model_executor.models.{model}")
        made = make(hidden, width, "silu", quant_config=BLOCK_FP8)
    finish_loading(made.gate_up_proj)
    finish_loading(made.down_proj)
    return made


def with_lora(layer):
    is_row = isinstance(layer, RowParallelLinear)
    return (RowParallelLinearWithLoRA if is_row else MergedColumnParallelLinearWithLoRA)(layer)


def finish_loading(layer):
    with set_current_vllm_config(CONFIG):
        layer.quant_method.process_weights_after_loading(layer)
    return layer


def run_experts(layer, x, ids, weights):
    return layer.quant_method.apply(layer, x, weights, ids, None, None)


def leave_the_sum_to_the_model(layer):
    layer.quant_method.moe_kernel.fused_experts.defer_finalize = True


def key_of_compiled_graphs():
    return envs.compile_factors()
