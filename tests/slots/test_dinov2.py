import pytest
import torch
import transformers

from worldloom.encoders.config import BackboneConfig
from worldloom.encoders.features import Dinov2
from worldloom.pipeline.errors import WorldloomError


@pytest.mark.parametrize("swiglu", [False, True])
@pytest.mark.parametrize("family", ["Dinov2", "Dinov2WithRegisters"])
def test_a_model_folder_gives_the_patches_of_its_first_blocks(tmp_path, family, swiglu):
    shape = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 14}
    whole = getattr(transformers, f"{family}Model")(
        getattr(transformers, f"{family}Config")(**shape, use_swiglu_ffn=swiglu)
    )
    for weight in whole.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    whole.eval().save_pretrained(tmp_path)
    frames = torch.randint(256, (2, 28, 28, 3), dtype=torch.uint8)
    features, keys = Dinov2(BackboneConfig(model=str(tmp_path), image_size=28, blocks=2))(frames)

    pixels = (frames / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    states = whole(pixels.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
    block = whole.encoder.layer[1]
    torch.testing.assert_close(features, whole.layernorm(states[2])[:, -4:], atol=1e-4, rtol=0)
    torch.testing.assert_close(
        keys, block.attention.k_proj(block.norm1(states[1]))[:, -4:], atol=1e-4, rtol=0
    )
    with pytest.raises(WorldloomError, match="has 3 blocks, not 4"):
        Dinov2(BackboneConfig(model=str(tmp_path), image_size=28, blocks=4))


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(WorldloomError, match=f"{tmp_path}: neither a model folder"):
        Dinov2(BackboneConfig(model=str(tmp_path), image_size=28, blocks=1))
