"""Encoders: images in, {stride: features} out.

Those with ImageNet weights name their layers as timm does, so one rule converts them all; VGG, which
shares its layers with `Plain`, is matched by position.

>>> ENCODERS["resnet34"](frozen=2).strides
(2, 4, 8, 16, 32)
"""

from collections.abc import Callable
from functools import partial

from jaxseg.encoders.base import Encoder, Stage
from jaxseg.encoders.convnext import ConvNeXt
from jaxseg.encoders.densenet import DenseNet
from jaxseg.encoders.efficientnet import B0, EfficientNet
from jaxseg.encoders.mco import MCO
from jaxseg.encoders.plain import VGG, Plain
from jaxseg.encoders.resnet import ResNet
from jaxseg.encoders.volumetric import Volumetric
from jaxseg.encoders.xception import Xception

ENCODERS: dict[str, Callable[..., Encoder]] = {
    "vgg16": VGG,
    "vgg19": partial(VGG, convs=(2, 2, 4, 4, 4)),
    "resnet18": ResNet,
    "resnet34": partial(ResNet, blocks=(3, 4, 6, 3)),
    "resnet50": partial(ResNet, blocks=(3, 4, 6, 3), bottleneck=True),
    "densenet121": DenseNet,
    "xception": Xception,
    "efficientnet_b0": partial(EfficientNet, groups=B0, stem=32, tensorflow=False),
    "efficientnet_b7": EfficientNet,
    "convnext_tiny": ConvNeXt,
}

__all__ = [
    "ENCODERS",
    "MCO",
    "VGG",
    "ConvNeXt",
    "DenseNet",
    "EfficientNet",
    "Encoder",
    "Plain",
    "ResNet",
    "Stage",
    "Volumetric",
    "Xception",
]
