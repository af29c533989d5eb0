"""The training step, with the optimizer and the moving average of the weights."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from masthead.training.batches import Batch
from masthead.training.distillation import Distillation
from masthead.training.losses import Objective
from masthead.training.network import PRESETS, GeoRvf, anchors
from masthead.training.recipe import Recipe

_WEIGHT_DECAY = 0.05
_PRETRAINED_RATE = 0.4
_AVERAGED_STEPS, _AVERAGE_EVERY = 600, 4
_MAX_GRADIENT = 20.0
_TEACHER_WEIGHT = 6.0


class _NetworkWithLoss(nn.Module):
    def __init__(self, network: GeoRvf, distillation: Distillation | None, bfloat16: bool) -> None:
        super().__init__()
        self.network, self.objective, self._bfloat16 = network, Objective(), bfloat16
        self.distillation = distillation

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        device = batch.pixels.device
        anchors_px = anchors(batch.pixels.shape[2], batch.pixels.shape[1]).to(device)
        with torch.autocast(device.type, torch.bfloat16, self._bfloat16):
            prediction = self.network(batch.pixels, anchors_px)
            distance = 0.0
            if self.distillation:
                colours = self.network.normalized(batch.pixels)[:, :3]
                distance = self.distillation(colours, *prediction.backbone_levels[2:])
        total, losses = self.objective(prediction, batch, anchors_px)
        return total + _TEACHER_WEIGHT * distance, losses


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        classes: int,
        device: torch.device,
        *,
        pretrained: bool,
        start: Callable[[GeoRvf], None] | None = None,
    ) -> None:
        """`start`, if given, sets the network's first weights."""
        preset = PRESETS[recipe.preset]
        torch.manual_seed(recipe.seed)
        network = GeoRvf(preset.backbone(), classes)
        if start:
            start(network)
        elif pretrained and preset.pretrain:
            preset.pretrain(network.backbone)
        self.steps_done = 0
        self._recipe, self._device = recipe, device
        distillation = Distillation(network.backbone.channels[2:], pretrained=pretrained) if recipe.teacher else None
        self._with_loss = _NetworkWithLoss(network, distillation, _has_bfloat16(device))
        self._with_loss.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.averaged = copy.deepcopy(network).requires_grad_(False).eval()
        """A moving average of the weights over the last few hundred steps.

        It is more stable, and is what is exported.
        """
        for module in network.modules():
            if recipe.frozen_norms and isinstance(module, nn.BatchNorm2d):
                module.eval()
        if recipe.compiled:
            network.compile(dynamic=False)

        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self._with_loss.named_parameters():
            if parameter.requires_grad:
                share = _PRETRAINED_RATE if preset.pretrain and name.startswith("network.backbone") else 1.0
                groups.setdefault((share, _WEIGHT_DECAY * (parameter.ndim > 1)), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()],
            betas=(0.9, 0.99),
            fused=True,
        )
        self._distributed: nn.Module = self._with_loss
        if torch.distributed.is_initialized():
            self._distributed = DistributedDataParallel(self._with_loss, gradient_as_bucket_view=True)

    def step(self, batch: Batch) -> Tensor:
        """Run one step and return each task's loss. The update is skipped if the gradient overflows."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * self._recipe.rate_at(self.steps_done)
        self._optimizer.zero_grad()
        total, losses = self._distributed(batch.to(self._device))
        total.backward()
        if nn.utils.clip_grad_norm_(self._with_loss.parameters(), _MAX_GRADIENT, foreach=True).isfinite():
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
            for network in (self.averaged, self._with_loss.network)
        )
        get_ema_multi_avg_fn(1 - _AVERAGE_EVERY / span)(old, new, None)  # type: ignore[no-untyped-call]

    def state_dict(self) -> dict[str, Any]:
        return {"steps_done": self.steps_done, **{name: part.state_dict() for name, part in self._parts().items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"scored": self._with_loss, "averaged": self.averaged, "optimizer": self._optimizer}


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the device has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
