"""A package laid out like DeepGEMM, whose functions only record their calls."""

FILES = {
    "__init__.py": """
from . import _C, utils
from ._C import *
from .utils import *
__version__ = "9.9"
""",
    "_C.py": """
calls = []
def _recorder(name):
    def record(*args, **kwargs):
        calls.append((name, args, kwargs))
        return name
    return record
for _name in '''fp8_fp4_gemm_nt bf16_gemm_nt m_grouped_fp8_gemm_nt_masked einsum set_num_sms
        m_grouped_fp8_gemm_nt_contiguous set_pdl set_mk_alignment_for_contiguous_layout
        use_deterministic_algorithms transform_sf_into_required_layout
        get_mn_major_tma_aligned_tensor fp8_fp4_paged_mqa_logits
        get_paged_mqa_logits_metadata'''.split():
    globals()[_name] = _recorder(_name)
def fp8_gemm_nt(a, b, d, c=None, recipe=None, alpha=None):
    return _recorder("fp8_gemm_nt")(a, b, d, recipe=recipe)
def bf16_mega_moe(y, weight_layout=None): ...
class SymmBuffer: ...
""",
    "utils/__init__.py": "from .layout import *",
    "utils/layout.py": (
        "from .._C import get_mn_major_tma_aligned_tensor, set_mk_alignment_for_contiguous_layout"
    ),
    "testing.py": "from ._C import SymmBuffer",
}

INSTALLED = "deep_gemm"
VENDORED = "vllm/third_party/deep_gemm"


def write(folder, files=FILES):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
