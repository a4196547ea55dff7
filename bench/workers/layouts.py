"""What the peers share: the layer widths of the three models, and synthetic batches to feed them."""

import numpy as np

VGG_WIDTHS = (64, 128, 256, 512, 512)
VGG16_CONVS, VGG19_CONVS = (2, 2, 3, 3, 3), (2, 2, 4, 4, 4)
LATERAL_WIDTHS, TOP_DOWN_WIDTHS = (32, 64, 128, 256), (96, 128, 128)  # finest level first
MCO_WIDTHS = (32, 64, 128, 256)
HIDDEN_WIDTHS = {"dsc": (120, 500, 500), "dic": (500, 500)}
LEARNING_RATE, BETAS, EPSILON = 1e-4, (0.9, 0.999), 1e-8


def mco_side(model: str, size: int) -> int:
    """The side of the MCO branch's input, and of the reconstruction, when VGG19's is `size`."""
    return size * 3 // 4 if model == "dic" else size


def synthetic_batches(model: str, size: int, batch: int, images: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Float32 NHWC pairs of images and their target: a mask, or the MCO's input, which is reconstructed."""
    rng, side = np.random.default_rng(0), mco_side(model, size)
    inputs = rng.random((images // batch, batch, size, size, 3), np.float32)
    targets = inputs[..., :1] > 0.9 if model == "unet_vgg16" else inputs[:, :, :side, :side]
    return list(zip(inputs, np.ascontiguousarray(targets, np.float32), strict=True))
