import pytest
import torch

import kiln


@pytest.mark.parametrize("shape", [(1, 1), (3, 130), (129, 576), (2, 300, 256), (0, 128)])
@pytest.mark.parametrize(
    ("quantize", "block_rows"), [(kiln.quantize_activations, 1), (kiln.quantize_weights, 128)]
)
def test_each_block_has_its_own_scale(shape, quantize, block_rows):
    torch.manual_seed(0)
    x = torch.randn(shape) * torch.logspace(-3, 3, shape[-1])
    values, scales = quantize(x)
    assert values.dtype == torch.float8_e4m3fn and values.shape == x.shape
    assert scales.shape == (*shape[:-2], -(-shape[-2] // block_rows), -(-shape[-1] // 128))

    restored = kiln.dequantize(values, scales)
    for row in range(scales.shape[-2]):
        for column in range(scales.shape[-1]):
            rows = slice(row * block_rows, (row + 1) * block_rows)
            block = ..., rows, slice(column * 128, (column + 1) * 128)
            scale = x[block].abs().amax((-2, -1), keepdim=True) / 448
            torch.testing.assert_close(
                scales[..., row, column], scale[..., 0, 0], atol=0, rtol=1e-6
            )
            # Half a unit in the last of e4m3's three places, or half its least subnormal.
            bound = torch.maximum(x[block].abs() / 16, scale / 1024)
            assert ((restored[block] - x[block]).abs() <= bound * 1.001).all()


def test_zeros_stay_zeros():
    assert not kiln.dequantize(*kiln.quantize_activations(torch.zeros(2, 128))).any()


@pytest.mark.parametrize("shape", [(5, 3), (8, 1), (1, 4), (2, 5, 3), (1, 4, 2), (0, 3)])
def test_align_scales_copies_at_most_once(shape):
    scales = torch.rand(shape)
    aligned = kiln.align_scales(scales)
    assert torch.equal(aligned, scales)
    assert aligned.stride()[-2:] == (1, -(-shape[-2] // 4) * 4)
    assert kiln.align_scales(aligned) is aligned


def test_bad_input_is_named():
    with pytest.raises(kiln.InvalidArgumentError, match="x must have at least 2 axes"):
        kiln.quantize_weights(torch.zeros(128))
    with pytest.raises(kiln.InvalidArgumentError, match="scales must be float32"):
        kiln.align_scales(torch.zeros(4, 4).half())
    with pytest.raises(kiln.InvalidArgumentError, match="scales must have one value"):
        kiln.dequantize(torch.zeros(256, 256), torch.zeros(3, 2))
