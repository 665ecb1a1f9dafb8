import pytest
import torch
import torch.nn.functional as F

from worldloom.training import kernels
from worldloom.training.kernels import attention, linear, median
from worldloom.training.pixels import patch_means


@pytest.mark.parametrize("keys", [5, 32, 40])
def test_attention_is_torchs_at_any_number_of_keys(keys):
    query, (key, value) = torch.randn(2, 3, 4, 8), torch.randn(2, 2, 3, keys, 8)
    allowed = torch.ones(4, keys, dtype=torch.bool).tril(1)
    true = F.scaled_dot_product_attention(query, key, value, allowed)
    torch.testing.assert_close(attention(query, key, value, allowed, 0), true)


@pytest.mark.parametrize("mask_shape", [None, (4, 6), (1, 1, 4, 6), (7, 1, 1, 6)])
def test_a_batch_too_large_for_cuda_is_cut_with_its_mask(mask_shape, monkeypatch):
    query, (key, value) = torch.randn(7, 3, 4, 8), torch.randn(2, 7, 3, 6, 8)
    bias = mask_shape and torch.randn(mask_shape)
    fused, sizes = F.scaled_dot_product_attention, []
    true = fused(query, key, value, bias)
    monkeypatch.setattr(kernels, "ENABLED", False)
    monkeypatch.setattr(kernels, "CUDA_BATCH", 3)
    monkeypatch.setattr(F, fused.__name__, lambda q, *more: sizes.append(len(q)) or fused(q, *more))
    torch.testing.assert_close(attention(query, key, value, bias, 0), true)
    assert sizes == [3, 3, 1]


def test_dropout_on_mps_keeps_out_of_the_fused_attention(monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", False)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *_: pytest.fail("MPS refuses"))
    one = torch.ones(100, 1, 1, 1)
    assert attention(one, one, one, None, 0.5).unique().tolist() == [0, 2]


@pytest.mark.parametrize(
    ("size", "grid"), [((96, 96), 5), ((60, 83), 16), ((8, 12), 4), ((3, 9), 7)]
)
def test_patch_means_are_adaptive_poolings_in_32_bits(size, grid):
    images = torch.rand(2, 3, *size)
    with torch.autocast("cpu"):
        found = patch_means(images, grid)
    torch.testing.assert_close(found, F.adaptive_avg_pool2d(images, grid), atol=1e-6, rtol=0)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 0.03)])
@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_the_fused_linear_layer_is_torchs(bf16, tolerance, gelu, bias, monkeypatch):
    """oneDNN is only chosen where it is faster, but it runs on any x86 processor."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    if bf16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bf16 on this processor")
    monkeypatch.setattr(kernels, "HAS_ONEDNN", True)
    layer, inputs = torch.nn.Linear(128, 512, bias), torch.randn(20, 11, 128)[:, 3:]
    true = F.gelu(layer(inputs)) if gelu else layer(inputs)
    layer.register_forward_hook(lambda *_: pytest.fail("the plain layer ran"))
    with torch.no_grad(), torch.autocast("cpu", enabled=bf16):
        found = linear(layer, inputs, gelu)
    torch.testing.assert_close(found.float(), true, atol=tolerance, rtol=0)


def test_the_median_of_an_even_count_is_the_lower_one():
    values = torch.tensor([[[4.0, 0], [1, 7], [9, -2], [2, 5]]])
    assert median(values).tolist() == [[[2, 0]]]
