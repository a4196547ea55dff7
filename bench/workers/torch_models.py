"""The named models in PyTorch. Encoders other than plain stacks and the MCO are timm's."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.workers import layouts
from bench.workers.layouts import Layout, Plain
from bench.workers.torch_3d import UNet3d

TIMM_NAMES = {"xception": "legacy_xception", "efficientnet_b7": "tf_efficientnet_b7"}


def conv(inputs: int, outputs: int, size: int = 3, bias: bool = True) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2 if size % 2 else "same", bias=bias)
    nn.init.kaiming_normal_(layer.weight)
    return layer


def relu_convs(inputs: int, width: int, count: int, size: int = 3, norm: bool = False) -> nn.Sequential:
    layers = nn.Sequential()
    for pair in pairwise([inputs] + [width] * count):
        layers.extend([conv(*pair, size, bias=not norm), *[nn.BatchNorm2d(width)] * norm, nn.ReLU(inplace=True)])
    return layers


def upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)


def padded(x: Tensor, rows: int, columns: int) -> Tensor:
    return functional.pad(x, (0, columns, 0, rows)) if rows or columns else x


class PlainEncoder(nn.Module):
    """Holds every stage, as jaxseg's does, and computes the first `used`."""

    def __init__(self, plain: Plain, channels: int, used: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(relu_convs, (channels, *plain.widths), plain.widths, plain.convs))
        self.used = used

    def forward(self, x: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for index in range(self.used):
            levels.append(self.stages[index](functional.max_pool2d(levels[-1], 2) if index else x))
        return levels


def make_encoder(layout: Layout) -> tuple[nn.Module, dict[int, int]]:
    """A module that gives a list of levels, and their widths by stride."""
    if isinstance(plain := layout.encoder, Plain):
        widths = {2**level: width for level, width in enumerate(plain.widths) if 2**level <= layout.multiple}
        return PlainEncoder(plain, layout.channels, len(widths)), widths
    import timm  # here, so that the other models need PyTorch alone

    levels = range(layout.multiple.bit_length() - (2 if plain == "convnext_tiny" else 1))  # it starts at stride 4
    encoder = timm.create_model(TIMM_NAMES.get(plain, plain), features_only=True, out_indices=tuple(levels))
    return encoder, dict(zip(encoder.feature_info.reduction(), encoder.feature_info.channels(), strict=True))


class UNetDecoder(nn.Module):
    def __init__(self, layout: Layout, widths: dict[int, int]) -> None:
        super().__init__()
        self.ups, self.blocks = nn.ModuleList(), nn.ModuleList()
        stride, channels = max(widths.items())
        while stride := stride // 2:
            width = layout.width * stride
            self.ups.append(relu_convs(channels, width, layout.original, size=2))
            joined = (width if layout.original else channels) + widths.get(stride, 0)
            self.blocks.append(relu_convs(joined, width, layout.convs, norm=layout.norm))
            channels = width
        neck = relu_convs(channels, layouts.CLASSES, layout.original)
        self.head = neck.append(conv(layouts.CLASSES if layout.original else channels, 1, size=1))

    def forward(self, levels: list[Tensor]) -> Tensor:
        x = levels.pop()
        for up, block in zip(self.ups, self.blocks, strict=True):
            x = up(upsample(x))
            if levels:
                skip = levels.pop()  # Xception's first ones are a little small
                x = torch.cat([padded(skip, x.shape[2] - skip.shape[2], x.shape[3] - skip.shape[3]), x], dim=1)
            x = block(x)
        return self.head(x)


class LateralDecoder(nn.Module):
    def __init__(self, _: Layout, widths: dict[int, int]) -> None:
        super().__init__()
        laterals, ups = layouts.LATERAL_WIDTHS, layouts.TOP_DOWN_WIDTHS
        joined = [width + up for width, up in zip(laterals, (*ups, 0), strict=True)]
        self.laterals = nn.ModuleList(
            nn.Sequential(conv(inputs, width), nn.BatchNorm2d(width, eps=1e-3), nn.ReLU(inplace=True))
            for inputs, width in zip(widths.values(), laterals, strict=True)
        )
        self.ups = nn.ModuleList(map(conv, joined[1:], ups))
        self.head = conv(joined[0], 1, size=1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        levels = [lateral(level) for lateral, level in zip(self.laterals, levels, strict=True)]
        x = levels.pop()
        for up in reversed(self.ups):
            x = torch.cat([levels.pop(), upsample(up(x))], dim=1)
        return self.head(x)


class LightDecoder(nn.Module):
    def __init__(self, _: Layout, widths: dict[int, int]) -> None:
        super().__init__()
        (*skips, deepest), own = widths.values(), layouts.LIGHT_WIDTHS
        narrow = partial(conv, size=1, bias=False)
        self.belows = nn.ModuleList(map(narrow, (*own[1:], deepest), own))
        self.laterals = nn.ModuleList(map(narrow, skips, own))
        self.blocks = nn.ModuleList(relu_convs(width, width, 1, norm=True) for width in own)
        self.head = nn.Sequential(conv(own[0], 4, size=1), nn.PixelShuffle(2))

    def forward(self, levels: list[Tensor]) -> Tensor:
        x = levels.pop()
        for index in reversed(range(len(levels))):
            x = self.blocks[index](upsample(self.belows[index](x)) + self.laterals[index](levels[index]))
        return self.head(x)


class Segmenter(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.encoders, widths = make_encoder(layout)
        self.decoder = {"unet": UNetDecoder, "lateral": LateralDecoder, "light": LightDecoder}[layout.top](
            layout, widths
        )
        self.multiple = layout.multiple

    def logits(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        levels = self.encoders(padded(x, -height % self.multiple, -width % self.multiple))
        return self.decoder(list(levels))[:, 0, :height, :width].float()

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(images).sigmoid()

    def loss(self, images: Tensor, masks: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.logits(images), masks.float())


class MCOBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.convs, self.shortcut = relu_convs(inputs, width, 3), conv(inputs, width, size=1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(self.convs(x) + self.shortcut(x), 2)


class Fusion(nn.Module):
    """The autoencoders and the classifiers."""

    def __init__(self, layout: Layout, size: int) -> None:
        super().__init__()
        self.classifies, self.pools = layout.top == "classes", isinstance(layout.encoder, Plain)
        self.side = round(size * (layout.mco or 1))
        self.encoders = nn.ModuleList([make_encoder(layout)[0]])
        if layout.mco:
            self.encoders.append(nn.Sequential(*(MCOBlock(*pair) for pair in pairwise((3, *layouts.MCO_WIDTHS)))))
        with torch.no_grad():
            fused = self.eval().fused(torch.zeros(1, 3, size, size)).shape[1]
        if self.classifies:
            self.head = nn.Sequential(nn.BatchNorm1d(fused), nn.Linear(fused, layouts.CLASSES))
        else:
            pairs = pairwise((fused, *layout.hidden))
            hidden = (layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU(inplace=True)))
            self.head = nn.Sequential(*hidden, nn.Linear(layout.hidden[-1], self.side**2 * 3))

    def small(self, images: Tensor) -> Tensor:
        return images if images.shape[2] == self.side else functional.interpolate(images, self.side, mode="bilinear")

    def fused(self, images: Tensor) -> Tensor:
        main, *others = self.encoders
        deepest = main(images)[-1]
        maps = [functional.max_pool2d(deepest, 2) if self.pools else deepest]
        maps += [mco(self.small(images)) for mco in others]
        return torch.cat([x.mean((2, 3)) if self.classifies else flatten(x) for x in maps], dim=1)

    def forward(self, images: Tensor) -> Tensor:
        logits = self.head(self.fused(images)).float()
        return logits.softmax(1) if self.classifies else logits.sigmoid()

    def loss(self, images: Tensor, classes: Tensor) -> Tensor:
        if self.classifies:
            return functional.cross_entropy(self.head(self.fused(images)), classes.long())
        return functional.mse_loss(self(images), flatten(self.small(images)))


def flatten(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1)  # in memory order, so without a copy


def make_network(layout: Layout, size: int) -> Segmenter | Fusion | UNet3d:
    if layout.top == "3d":
        return UNet3d(layouts.WIDTHS_3D)
    network = Segmenter(layout) if layout.segments else Fusion(layout, size)
    network.encoders.requires_grad_(not layout.frozen)
    return network


def counts(network: nn.Module) -> tuple[int, int]:
    """All parameters, with batch-norm statistics, and the trainable ones."""
    everything = sum(value.numel() for value in network.state_dict().values() if value.is_floating_point())
    return everything, sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
