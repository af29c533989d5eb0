"""A network in training: its optimizer, its running average and one step."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from masthead.training.batches import Batch
from masthead.training.losses import Objective
from masthead.training.network import PRESETS, GeoRvf, anchors
from masthead.training.recipe import Recipe

_WEIGHT_DECAY = 0.05
_PRETRAINED_RATE = 0.4
_AVERAGED_STEPS, _AVERAGE_EVERY = 600, 4
_MAX_GRADIENT = 20.0


class _Scored(nn.Module):
    def __init__(self, network: GeoRvf, bfloat16: bool) -> None:
        super().__init__()
        self.network, self.objective, self._bfloat16 = network, Objective(), bfloat16

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        device = batch.pixels.device
        anchors_px = anchors(batch.pixels.shape[2], batch.pixels.shape[1]).to(device)
        with torch.autocast(device.type, torch.bfloat16, self._bfloat16):
            prediction = self.network(batch.pixels, anchors_px)
        losses: tuple[Tensor, Tensor] = self.objective(prediction, batch, anchors_px)
        return losses


class Learner:
    def __init__(self, recipe: Recipe, classes: int, device: torch.device, *, pretrained: bool) -> None:
        preset = PRESETS[recipe.preset]
        torch.manual_seed(recipe.seed)
        network = GeoRvf(preset.backbone(), classes)
        if pretrained and preset.pretrain:
            preset.pretrain(network.backbone)
        self.steps_done = 0
        self._recipe, self._device = recipe, device
        self._scored = _Scored(network, _has_bfloat16(device))
        self._scored.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.averaged = copy.deepcopy(network).requires_grad_(False).eval()
        """The weights of the last few hundred steps. They are steadier than any one step's, and are what is served."""
        if recipe.compiled:
            network.compile(dynamic=False)

        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self._scored.named_parameters():
            if parameter.requires_grad:
                share = _PRETRAINED_RATE if preset.pretrain and name.startswith("network.backbone") else 1.0
                groups.setdefault((share, _WEIGHT_DECAY * (parameter.ndim > 1)), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()],
            betas=(0.9, 0.99),
            fused=True,
        )
        self._shared: nn.Module = self._scored
        if torch.distributed.is_initialized():
            self._shared = DistributedDataParallel(self._scored, gradient_as_bucket_view=True)

    def learn(self, batch: Batch) -> Tensor:
        """One step, which changes nothing if its gradient overflows. Returns each task's loss."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * self._recipe.rate_at(self.steps_done)
        self._optimizer.zero_grad()
        total, losses = self._shared(batch.to(self._device))
        total.backward()
        if nn.utils.clip_grad_norm_(self._scored.parameters(), _MAX_GRADIENT, foreach=True).isfinite():
            self._optimizer.step()
        self.steps_done += 1
        if self.steps_done % _AVERAGE_EVERY == 0 or self.steps_done == self._recipe.steps:
            self._average()
        result: Tensor = losses.cpu()
        return result

    def _average(self) -> None:
        span = max(min(_AVERAGED_STEPS, self.steps_done / 10), _AVERAGE_EVERY)
        old, new = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.averaged, self._scored.network)
        )
        get_ema_multi_avg_fn(1 - _AVERAGE_EVERY / span)(old, new, None)  # type: ignore[no-untyped-call]

    def state_dict(self) -> dict[str, Any]:
        return {"steps_done": self.steps_done, **{name: part.state_dict() for name, part in self._parts().items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"scored": self._scored, "averaged": self.averaged, "optimizer": self._optimizer}


def _has_bfloat16(device: torch.device) -> bool:
    """Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
