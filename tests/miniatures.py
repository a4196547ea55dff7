"""Every kind of encoder, cut down to one block of each kind, under every kind of decoder and head."""

from jaxseg.decoders import ClassHead, LateralDecoder, LightDecoder, ReconstructionHead, UNetDecoder
from jaxseg.encoders import MCO, VGG, ConvNeXt, DenseNet, EfficientNet, ResNet, Xception
from jaxseg.encoders.efficientnet import Group
from jaxseg.models import Branch, Fusion, Segmenter


class ShortDenseNet(DenseNet):
    strides = (2, 4, 8)


class ShortEfficientNet(EfficientNet):
    strides = (2, 4)


class ShortXception(Xception):
    strides = (2, 4)


def fusion(head, *encoders):
    branches = (Branch(f"branch{index}", encoder, 16 - 4 * index) for index, encoder in enumerate(encoders))
    return Fusion(tuple(branches), head)


def miniatures(dtype="float32"):
    """Models for images (N, 16, 16, 3), by name."""
    typed = {"dtype": dtype}
    groups = (Group(1, 1, 8, 3, expansion=1), Group(2, 1, 8, 3, expansion=2))
    return {
        "vgg, lateral": Segmenter(VGG((4, 4), (1, 1), **typed), LateralDecoder(**typed)),
        "resnet, light": Segmenter(ResNet((1,), bottleneck=True, **typed), LightDecoder(3, (4,), **typed)),
        "convnext, unet": Segmenter(ConvNeXt((1, 0), (4, 8), **typed), UNetDecoder(width=2, convs=1, **typed)),
        "xception, original": Segmenter(ShortXception(**typed), UNetDecoder(2, 2, 1, False, True, **typed)),
        "densenet, classes": fusion(ClassHead(3, **typed), ShortDenseNet((1, 1), 4, **typed)),
        "efficientnet and mco, reconstruction": fusion(
            ReconstructionHead((8,), (4, 4, 3), **typed), ShortEfficientNet(groups, 8, **typed), MCO((4,), **typed)
        ),
    }
