"""The plug-ins under the engines' own layer classes. Each needs a process of its own: use -k."""

import importlib
import json
from unittest.mock import Mock

import gpu_host
import pytest
import torch
from fake_driver import last_launch, launch_count
from processes import daemon_stats, kiln_json, wait_until

import kiln
from kiln import plugins
from kiln._op import find_or_open
from kiln.plugins import _loading
from kiln.plugins._layers import accepts_input

N, K = 128, 256
EXPERTS = (4, K, 128, 2)
ANY_M = 1 << 30


@pytest.fixture(scope="module", params=["vllm", "sglang"])
def engine(request):
    if not gpu_host.NEEDS.exists():
        pytest.skip("the engines are not installed: run make test-engines")
    return importlib.import_module(f"under_{request.param}")


@pytest.fixture
def said(caplog, monkeypatch):
    """Returns what the plug-ins have logged, as if this were a new process."""
    monkeypatch.setattr(_loading, "_causes", set())
    monkeypatch.setattr(_loading, "_daemon_trouble", [])
    return lambda: [its.getMessage() for its in caplog.records if its.name == "kiln.layers"]


@pytest.fixture
def roundings(monkeypatch):
    """Records the `scales` of each layer that is launched, which the fake driver cannot tell."""
    seen = []

    def find_and_record(family, parameters, client):
        seen.append(parameters.partition("scales=")[2])
        return find_or_open(family, parameters, client)

    monkeypatch.setattr("kiln._layers.find_or_open", find_and_record)
    return seen


def routing(tokens, top_k=2):
    return torch.zeros(tokens, top_k, dtype=torch.int32), torch.ones(tokens, top_k).float()


def goes_to_the_engine(function, *args):
    """Its own kernels cannot run here, so they may fail."""
    before = launch_count()
    try:
        function(*args)
    except Exception as error:
        assert not isinstance(error, kiln.KilnError)
    return launch_count() == before


def test_a_linear_layer_compiles_while_it_loads_and_then_needs_no_daemon(engine, said):
    compiles = daemon_stats()["compiles"]
    layer = engine.linear(N, K, bias=True)
    wait_until(lambda: daemon_stats()["compiles"] > compiles)
    engine.finish_loading(layer)

    rpcs = kiln.default_client().stats().rpcs
    for shape in ((1, K), (2, 40, K), (9000, K)):
        out, _ = layer(torch.empty(shape))
        assert out.shape == (*shape[:-1], N)
        assert last_launch().entry.startswith(b"kiln_linear") and last_launch().pdl
    assert layer(torch.empty(0, K))[0].shape == (0, N)
    assert layer(torch.empty(3, K + 1)[:, :K])[0].shape == (3, N)
    assert (kiln.default_client().stats().rpcs, said()) == (rpcs, [])


def test_a_linear_layer_is_traced_whole(engine):
    layer = engine.finish_loading(engine.linear(N, K, bias=False))
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    before = launch_count()
    with torch.compiler.set_stance("default"):
        assert [compiled(torch.empty(rows, K))[0].shape[0] for rows in (3, 70)] == [3, 70]
    assert launch_count() == before + 2 * 2


def test_another_input_is_left_with_one_line_that_breaks_no_graph(engine, said):
    layer = engine.finish_loading(engine.linear(N, K, bias=False))
    compiled = torch.compile(lambda x: x + accepts_input(x), fullgraph=True, backend="aot_eager")
    with torch.compiler.set_stance("default"):
        assert compiled(torch.zeros(1).half()) == 0
    [line] = said()
    assert "not bf16" in line
    _loading._causes.clear()
    for _ in range(2):
        assert goes_to_the_engine(layer, torch.empty(1, K).half())
    assert said() == [line, line]


def test_an_expert_layer_is_kilns_for_any_number_of_tokens(engine, said):
    layer = engine.finish_loading(engine.experts(*EXPERTS))
    rpcs = kiln.default_client().stats().rpcs
    for tokens in (1, 30, 5000):
        ids, weights = routing(tokens)
        out = engine.run_experts(layer, torch.empty(tokens, K), ids, weights)
        assert out.shape == (tokens, K)
        assert last_launch().uses(out) and last_launch().uses(weights)
    ids, weights = routing(3)
    assert not goes_to_the_engine(engine.run_experts, layer, torch.empty(3, K), ids.long(), weights)
    assert (kiln.default_client().stats().rpcs, said()) == (rpcs, [])
    assert goes_to_the_engine(engine.run_experts, layer, torch.empty(3, K), *routing(3, top_k=3))
    layer.w2_weight.data = layer.w2_weight.data[:2]
    assert goes_to_the_engine(engine.run_experts, layer, torch.empty(3, K), *routing(3))
    [line] = said()
    assert "changed since load" in line


def test_experts_that_the_model_sums_itself_are_left_with_one_line(engine, said):
    layer = engine.finish_loading(engine.experts(*EXPERTS))
    engine.leave_the_sum_to_the_model(layer)
    for _ in range(2):
        assert goes_to_the_engine(engine.run_experts, layer, torch.empty(3, K), *routing(3))
    [line] = said()
    assert "sums their experts' results" in line


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"activation": "gelu"}, "activation is SwiGLU"),
        ({"swiglu_limit": 7.0}, "has no limit"),
        ({"apply_router_weight_on_input": True}, "weigh their results"),
    ],
)
def test_other_experts_are_left_with_one_line(engine, said, option, cause):
    for _ in range(2):
        layer = engine.finish_loading(engine.experts(*EXPERTS, **option))
    assert goes_to_the_engine(engine.run_experts, layer, torch.empty(1, K), *routing(1))
    [line] = said()
    assert cause in line


def test_weights_that_kiln_refuses_are_found_at_load(engine, said):
    layer = engine.linear(N, K, bias=False)
    layer.weight_scale_inv.data = torch.ones(2, 2).float()
    assert goes_to_the_engine(engine.finish_loading(layer), torch.empty(1, K))
    [line] = said()
    assert "weight_scales must have shape" in line


def test_the_engines_determinism_is_followed(engine, monkeypatch):
    monkeypatch.setattr(_loading, "_prepare", lambda *plan, **how: None)
    assert not engine.finish_loading(engine.linear(N, K)).kiln_linear.batch_invariant
    monkeypatch.setenv(engine.DETERMINISM, "1")
    assert engine.finish_loading(engine.linear(N, K)).kiln_linear.batch_invariant


def test_with_no_daemon_every_new_layer_is_left_with_one_line(engine, said, monkeypatch, folder):
    monkeypatch.setenv("KILN_SOCKET", f"{folder}/none.sock")
    for n in (256, 384):
        assert goes_to_the_engine(engine.finish_loading(engine.linear(n, K)), torch.empty(1, K))
    [line] = said()
    assert "none.sock" in line


def test_experts_with_other_blocks_are_left_with_one_line(engine, said, monkeypatch):
    monkeypatch.setattr(engine.BLOCK_FP8, "weight_block_size", [64, 64])
    for _ in range(2):
        engine.experts(*EXPERTS)
    [line] = said()
    assert "128 by 128" in line


@pytest.mark.parametrize("form", ["7.0.0", "{}rc1.dev412+gabcdef"])
def test_an_unknown_release_is_left_alone(engine, said, monkeypatch, form):
    name = engine.__name__.removeprefix("under_")
    version = form.format(importlib.import_module(f"{name}.version").__version__)
    monkeypatch.setattr(f"{name}.version.__version__", version)
    monkeypatch.setattr(f"kiln.plugins._{name}.install", pytest.fail)
    monkeypatch.setenv("KILN_DISABLE", "1")
    getattr(plugins, f"for_{name}")()
    assert said() == []
    monkeypatch.delenv("KILN_DISABLE")
    getattr(plugins, f"for_{name}")()
    [line] = said()
    assert line.endswith(f"and this is {version}")


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
def test_pre_processed_weights_are_left_with_one_line(engine, said):
    with importlib.import_module("vllm.model_executor.utils").weights_already_processed():
        layer = engine.finish_loading(engine.linear(N, K))
    assert goes_to_the_engine(layer, torch.empty(1, K))
    [line] = said()
    assert "pre-processed" in line


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
@pytest.mark.parametrize("kind", ["linear", "compressed_tensors_linear"])
def test_a_layer_of_another_kernel_is_left_with_one_line(engine, said, monkeypatch, kind):
    make = getattr(engine, kind)
    assert engine.finish_loading(make(N, K)).kiln_linear is not None
    monkeypatch.setattr(engine.CONFIG.kernel_config, "linear_backend", "triton")
    for _ in range(2):
        engine.finish_loading(make(N, K))
    [line] = said()
    assert "Triton" in line


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
def test_a_graph_compiled_with_other_layers_has_another_key(engine):
    engine.finish_loading(engine.linear(N, K))
    with_layers = engine.key_of_compiled_graphs()
    taken = set(_loading.loaded)
    _loading.loaded.clear()
    assert engine.key_of_compiled_graphs() != with_layers
    _loading.loaded.update(taken)


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
@pytest.mark.parametrize("model", ["deepseek_v2.DeepseekV2MLP", "llama.LlamaMLP", "qwen3.Qwen3MLP"])
def test_an_mlps_first_layer_gives_fp8_to_its_second(engine, said, model):
    mlp = engine.mlp(model, hidden=K, width=K)
    compiled = torch.compile(mlp, fullgraph=True, dynamic=True, backend="aot_eager")
    rpcs = kiln.default_client().stats().rpcs
    for rows, stance in ((0, "force_eager"), (3, "force_eager"), (3, "default"), (9000, "default")):
        with torch.compiler.set_stance(stance):
            assert compiled(torch.empty(rows, K)).shape == (rows, K)
        assert rows == 0 or last_launch().entry.startswith(b"kiln_fp8_gemm")
    assert (kiln.default_client().stats().rpcs, said()) == (rpcs, [])


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
@pytest.mark.parametrize("part", ["gate_up_proj", ""])
def test_scales_are_plain_for_the_rows_that_flashinfer_would_get(engine, said, roundings, part):
    with engine.having_flashinfer():
        layer = engine.mlp("qwen3.Qwen3MLP", hidden=K, width=K).get_submodule(part)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    rpcs = kiln.default_client().stats().rpcs
    for stance in ("force_eager", "default"):
        roundings.clear()
        with torch.compiler.set_stance(stance):
            for rows in (9000, 32, 31, 2):
                compiled(torch.empty(rows, K))
        assert roundings == ["power-of-two", "power-of-two", "plain", "plain"]
    assert (kiln.default_client().stats().rpcs, said()) == (rpcs, [])


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
@pytest.mark.parametrize(("of_engine", "of_kiln"), [("1", False), ("0", True)])
def test_determinism_has_one_rounding_of_scales(engine, roundings, monkeypatch, of_engine, of_kiln):
    monkeypatch.setenv(engine.DETERMINISM, of_engine)
    monkeypatch.setattr("kiln.stand_in._settings._BATCH_INVARIANT", of_kiln)
    with engine.having_flashinfer():
        layer = engine.finish_loading(engine.linear(N, K))
    for rows in (1, 32):
        layer(torch.empty(rows, K))
    assert set(roundings) == {"power-of-two"}


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
@pytest.mark.parametrize("mode", [[], ["--batch-invariant"]])
def test_prewarming_lists_the_layers_that_an_mlp_loads(engine, monkeypatch, folder, mode):
    def layer(parameters, max_m):
        given = dict(pair.split("=") for pair in parameters.split(","))
        return given["n"], given["k"], given.get("gated", "0"), given["scales"], max_m

    monkeypatch.setenv(engine.DETERMINISM, str(len(mode)))
    monkeypatch.setattr(_loading, "loaded", set())
    with engine.having_flashinfer():
        engine.mlp("qwen3.Qwen3MLP", hidden=K, width=K)
    plans = [its for its in _loading.loaded if its.family == "linear"]
    loaded = {layer(its.parameters, its.max_m or ANY_M) for its in plans}

    config = {"hidden_size": K, "intermediate_size": K, "num_attention_heads": 1}
    (folder / "config.json").write_text(json.dumps(config))
    flags = ["--model", folder, "--dtype", "fp8", "--layers", "vllm", "--dry-run", *mode]
    listed = {
        layer("n={n},k={k},{parameters}".format(**its), its["last_m"])
        for its in kiln_json("prewarm", *flags)["problems"]
        if its["op"] == "linear" and its["origin"] != "qkv_proj"
    }
    assert listed == loaded


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
@pytest.mark.parametrize("name", ["gate_up_proj", "down_proj"])
def test_lora_gets_the_input_of_either_layer_of_an_mlp(engine, name):
    mlp = engine.mlp("qwen3.Qwen3MLP", hidden=K, width=K)
    mlp.act_fn.forward = mlp.act_fn.forward_native
    lora = engine.with_lora(getattr(mlp, name))
    lora.forward = Mock(side_effect=InterruptedError)
    setattr(mlp, name, lora)
    with pytest.raises(InterruptedError):
        mlp(torch.empty(3, K))
    assert lora.forward.call_args.args[0].dtype == torch.bfloat16


@pytest.mark.parametrize("engine", ["sglang"], indirect=True)
def test_the_routed_scaling_factor_and_inplace_are_honoured(engine, monkeypatch):
    layer = engine.experts(*EXPERTS, routed_scaling_factor=2.5, inplace=False)
    engine.finish_loading(layer)
    calls = []
    monkeypatch.setattr(kiln, "fp8_moe", lambda *operands, **options: calls.append(operands))
    x = torch.empty(3, K)
    out = engine.run_experts(layer, x, *routing(3))
    assert out.data_ptr() != x.data_ptr()
    assert calls[0][2].unique().tolist() == [2.5]
