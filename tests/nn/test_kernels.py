import pytest
import torch
import torch.nn.functional as F

from worldloom.nn.kernels import attention, linear, median


@pytest.mark.parametrize("keys", [5, 32, 40])
def test_attention_is_torchs_at_any_number_of_keys(keys):
    query, (key, value) = torch.randn(2, 3, 4, 8), torch.randn(2, 2, 3, keys, 8)
    allowed = torch.ones(4, keys, dtype=torch.bool).tril(1)
    true = F.scaled_dot_product_attention(query, key, value, allowed)
    torch.testing.assert_close(attention(query, key, value, allowed, 0), true)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 0.03)])
@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_a_large_linear_layer_gives_the_same_without_gradients(bf16, tolerance, gelu, bias):
    layer, inputs = torch.nn.Linear(128, 512, bias), torch.randn(20, 11, 128)[:, 3:]
    true = F.gelu(layer(inputs)) if gelu else layer(inputs)
    with torch.no_grad(), torch.autocast("cpu", enabled=bf16):
        found = linear(layer, inputs, gelu)
    torch.testing.assert_close(found.float(), true, atol=tolerance, rtol=0)


def test_the_median_of_an_even_count_is_the_lower_one():
    values = torch.tensor([[[4.0, 0], [1, 7], [9, -2], [2, 5]]])
    assert median(values).tolist() == [[[2, 0]]]
