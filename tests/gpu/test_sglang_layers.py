"""SGLang's own layer classes give right results through its plug-in."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from checks import TOLERANCE, hopper_only, kiln, relative_error, torch
from layers import TOKEN_TOLERANCE, Experts, exact_linear, random_activations, random_weights, route

pytestmark = hopper_only


@pytest.fixture(scope="module")
def block_fp8():
    pytest.importorskip("sglang")
    sys.path.append(str(Path(kiln.__file__).parent / "plugins/site"))
    from sglang.srt import plugins, runtime_context
    from sglang.srt.layers.quantization.fp8 import Fp8Config
    from sglang.srt.server_args import ServerArgs

    plugins.load_plugins()
    ranks = runtime_context.SpawnRanks(world_rank=0)
    runtime_context.publish(ServerArgs(model_path="dummy"), role="test", ranks=ranks)
    alone = SimpleNamespace(world_size=1, rank_in_group=0)
    runtime_context.get_parallel().override_permanently(tp_group=alone)
    config = Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[128, 128])
    return {"quant_config": config, "params_dtype": torch.bfloat16}


def load(layer, **weights):
    for name, values in weights.items():
        getattr(layer, name).data.copy_(values)
    layer.quant_method.process_weights_after_loading(layer)


def test_a_linear_layer_is_right(block_fp8):
    from sglang.srt.layers.linear import ReplicatedLinear

    with torch.device("cuda"):
        layer = ReplicatedLinear(1024, 2112, bias=False, **block_fp8)
    values, scales = random_weights(1, 2112, 1024)
    load(layer, weight=values[0], weight_scale_inv=scales[0])
    assert layer.kiln_linear is not None
    for tokens in (1, 24, 1000):
        x = random_activations(tokens, 1024)
        assert relative_error(layer(x)[0], exact_linear(x, (values, scales), 0)) <= TOLERANCE


def test_an_expert_layer_is_right(block_fp8):
    from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
    from sglang.srt.layers.moe.topk import StandardTopKOutput

    with torch.device("cuda"):
        layer = FusedMoE(16, 1024, 384, 0, 4, routed_scaling_factor=2.5, **block_fp8)
    experts = Experts(16, 1024, 384)
    names = ("w13_weight", "w13_weight_scale_inv", "w2_weight", "w2_weight_scale_inv")
    load(layer, **dict(zip(names, (*experts.gate_up, *experts.down), strict=True)))
    assert layer.kiln_experts is not None
    for tokens in (1, 24, 1000):
        x, (ids, weights) = random_activations(tokens, 1024), route(tokens, 16, 4)
        exact = experts.exact(x, ids, 2.5 * weights)
        out = layer(x, StandardTopKOutput(weights, ids, None))
        assert relative_error(out, exact) <= TOKEN_TOLERANCE
