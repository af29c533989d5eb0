"""DINOv2 ViT-S/14 (Oquab et al., 2023), frozen. Its attributes are named as in the published weights."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, scaled_dot_product_attention

CHANNELS = 384
STRIDE = 16
"""Images are shrunk by 14/16, so that there is one patch for each cell of the network's third level."""

_WEIGHTS, _REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_PATCH_PX, _TRAINED_PATCHES, _LAYERS, _HEADS = 14, 37, 12, 6


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(CHANNELS, 1e-6), nn.LayerNorm(CHANNELS, 1e-6)
        self.query, self.key, self.value, self.dense = (nn.Linear(CHANNELS, CHANNELS) for _ in range(4))
        self.fc1, self.fc2 = nn.Linear(CHANNELS, 4 * CHANNELS), nn.Linear(4 * CHANNELS, CHANNELS)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.ones(CHANNELS)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            linear(normed).unflatten(-1, (_HEADS, -1)).transpose(1, 2) for linear in (self.query, self.key, self.value)
        )
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.layer_scale1 * self.dense(attended)
        changed: Tensor = tokens + self.layer_scale2 * self.fc2(gelu(self.fc1(self.norm2(tokens))))
        return changed


class Dinov2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Conv2d(3, CHANNELS, _PATCH_PX, _PATCH_PX)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, CHANNELS))
        self.position_embeddings = nn.Parameter(torch.zeros(1, 1 + _TRAINED_PATCHES**2, CHANNELS))
        self.layer = nn.ModuleList(_Layer() for _ in range(_LAYERS))
        self.layernorm = nn.LayerNorm(CHANNELS, 1e-6)
        self.requires_grad_(False)

    def forward(self, colours: Tensor) -> Tensor:
        """Return (n, CHANNELS, height / STRIDE, width / STRIDE), for images normalized as ImageNet's are."""
        cells = colours.shape[2] // STRIDE, colours.shape[3] // STRIDE
        shrunk = interpolate(colours, (cells[0] * _PATCH_PX, cells[1] * _PATCH_PX), mode="bilinear")
        positions = self.position_embeddings[:, 1:].mT.reshape(1, CHANNELS, _TRAINED_PATCHES, _TRAINED_PATCHES)
        patches = self.projection(shrunk) + interpolate(positions.contiguous(), cells, mode="bicubic")
        first = (self.cls_token + self.position_embeddings[:, :1]).expand(len(colours), -1, -1)
        tokens = torch.cat([first, patches.flatten(2).mT], 1)
        for layer in self.layer:
            tokens = layer(tokens)
        features: Tensor = self.layernorm(tokens)[:, 1:].mT.unflatten(2, cells)
        return features

    def load_pretrained(self) -> None:
        """Downloads Meta's weights (Apache-2.0)."""
        grouping = {"embeddings", "patch_embeddings", "encoder", "attention", "output", "mlp", "lambda1"}
        weights = load_file(hf_hub_download(_WEIGHTS, "model.safetensors", revision=_REVISION))
        del weights["embeddings.mask_token"]
        self.load_state_dict(
            {".".join(word for word in name.split(".") if word not in grouping): w for name, w in weights.items()}
        )
