"""The three models in PyTorch. The one argument, auto, on or off, chooses torch.compile."""

import sys
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.workers import layouts
from bench.workers.protocol import PREDICT, TRAIN, Workload, serve


def conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2)
    nn.init.kaiming_normal_(layer.weight)
    return layer


def relu_convs(inputs: int, width: int, count: int) -> list[nn.Module]:
    sizes = pairwise([inputs] + [width] * count)
    return [layer for size in sizes for layer in (conv(*size), nn.ReLU(inplace=True))]


def vgg_blocks(convs: Sequence[int]) -> list[nn.Module]:
    return [
        nn.Sequential(nn.MaxPool2d(2) if index else nn.Identity(), *relu_convs(*widths, convs[index]))
        for index, widths in enumerate(pairwise((3, *layouts.VGG_WIDTHS)))
    ]


class UNetVGG16(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths, ups = layouts.LATERAL_WIDTHS, layouts.TOP_DOWN_WIDTHS
        joined = [width + up for width, up in zip(widths, (*ups, 0), strict=True)]
        self.blocks = nn.ModuleList(vgg_blocks(layouts.VGG16_CONVS)).requires_grad_(False)
        self.laterals = nn.ModuleList(
            nn.Sequential(conv(inputs, width), nn.BatchNorm2d(width, eps=1e-3), nn.ReLU(inplace=True))
            for inputs, width in zip(layouts.VGG_WIDTHS, widths, strict=False)
        )
        self.ups = nn.ModuleList(map(conv, joined[1:], ups))
        self.head = conv(joined[0], 1, size=1)

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for block, lateral in zip(self.blocks, self.laterals, strict=False):  # stops short of block 5
            x = block(x)
            levels.append(lateral(x))
        x = levels.pop()
        for up in reversed(self.ups):
            x = torch.cat([levels.pop(), functional.interpolate(up(x), scale_factor=2)], dim=1)
        return self.head(x)

    def loss(self, images: Tensor, masks: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self(images), masks)


class MCOBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(*relu_convs(inputs, width, 3))
        self.shortcut = conv(inputs, width, size=1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(self.convs(x) + self.shortcut(x), 2)


class Fusion(nn.Module):
    def __init__(self, model: str, size: int) -> None:
        super().__init__()
        side = layouts.mco_side(model, size)
        self.mco = nn.Sequential(*(MCOBlock(*widths) for widths in pairwise((3, *layouts.MCO_WIDTHS))))
        self.vgg = nn.Sequential(*vgg_blocks(layouts.VGG19_CONVS), nn.MaxPool2d(2))
        fused = (side // 16) ** 2 * layouts.MCO_WIDTHS[-1] + (size // 32) ** 2 * layouts.VGG_WIDTHS[-1]
        widths = (fused, *layouts.HIDDEN_WIDTHS[model])
        hidden = (layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True)))
        self.head = nn.Sequential(*hidden, nn.Linear(widths[-1], side * side * 3), nn.Sigmoid())

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        fused = torch.cat([flatten(self.mco(targets)), flatten(self.vgg(images))], dim=1)
        return functional.mse_loss(self.head(fused), flatten(targets))


def flatten(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1)  # in memory order, so without a copy


def build(model: str, size: int, batch: int, images: int) -> Workload:
    gpu = torch.cuda.is_available()
    device = torch.device("cuda" if gpu else "cpu")
    compiled = {"auto": gpu, "on": True, "off": False}[sys.argv[1]]
    torch.manual_seed(0)
    # XLA and TensorFlow do these by default: flush denormals, tune cuDNN, and allow TF32 on a GPU.
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = gpu

    network = UNetVGG16() if model == "unet_vgg16" else Fusion(model, size)
    network.to(device, memory_format=torch.channels_last)
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    adam = torch.optim.Adam(trainable, layouts.LEARNING_RATE, layouts.BETAS, layouts.EPSILON, fused=True)
    loss = torch.compile(network.loss) if compiled else network.loss
    forward = torch.compile(network, options={"freezing": True}) if compiled else network
    batches = layouts.synthetic_batches(model, size, batch, images)

    def load(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device, non_blocking=True).permute(0, 3, 1, 2)

    def train() -> float:
        network.train()
        for inputs, targets in batches:
            adam.zero_grad()
            value = loss(load(inputs), load(targets))
            value.backward()
            adam.step()
        return value.item()  # queued behind the last update, so this waits for the device

    @torch.no_grad()
    def predict() -> list[Tensor]:
        network.eval()
        return [forward(load(inputs)).sigmoid().cpu() for inputs, _ in batches]

    return Workload(
        parameters=sum(value.numel() for value in network.state_dict().values() if value.is_floating_point()),
        version=f"PyTorch {torch.__version__}, {'torch.compile' if compiled else 'eager'}",
        device=torch.cuda.get_device_name() if gpu else "cpu",
        rows={TRAIN: train, PREDICT: predict} if model == "unet_vgg16" else {TRAIN: train},
        device_peak_bytes=lambda: torch.cuda.max_memory_allocated() if gpu else None,
    )


if __name__ == "__main__":
    serve(build)
