import pytest
import torch

from steer_lm.decoding.hardware import fast_linear_layers


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("rows", [(0,), (1, 1), (6,), (2, 16), (1, 33), (1, 400)])
def test_every_way_of_multiplying_gives_torchs_product(rows, has_bias):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(24, 40, bias=has_bias), torch.randn(*rows, 24)
    with torch.inference_mode():
        with fast_linear_layers(layer):
            product = layer(inputs)
        torch.testing.assert_close(product, layer(inputs))
    assert product.is_contiguous()
