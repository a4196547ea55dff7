"""unet_3d in PyTorch."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, width: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv3d(inputs, width, 3, stride, padding=1, bias=False), nn.BatchNorm3d(width), nn.ReLU(inplace=True)]


class UNet3d(nn.Module):
    def __init__(self, widths: Sequence[int], channels: int = 1, outputs: int = 1) -> None:
        super().__init__()
        deeper = (nn.Sequential(*block(above, own, 2), *block(own, own)) for above, own in pairwise(widths))
        self.encoders = nn.ModuleList([nn.Sequential(*block(channels, widths[0])), *deeper])
        self.belows = nn.ModuleList(nn.Conv3d(below, own, 1, bias=False) for own, below in pairwise(widths))
        self.blocks = nn.ModuleList(nn.Sequential(*block(width, width)) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], outputs, 1)

    def logits(self, x: Tensor) -> Tensor:
        levels = []
        for stage in self.encoders:
            levels.append(x := stage(x))
        for below, conv, skip in list(zip(self.belows, self.blocks, levels, strict=False))[::-1]:
            x = conv(functional.interpolate(below(x), skip.shape[2:]) + skip)
        return self.head(x).float()

    def forward(self, volumes: Tensor) -> Tensor:
        return self.logits(volumes).sigmoid()

    def loss(self, volumes: Tensor, masks: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.logits(volumes)[:, 0], masks.float())
