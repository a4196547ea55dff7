"""The named models in Keras, giving logits. Encoders are those of keras.applications where it has them."""

import math

import keras
from keras import KerasTensor, applications, layers

from bench.workers import layouts
from bench.workers.layouts import Layout, Plain

APPLICATIONS = {  # with the layers that make the pyramid
    "densenet121": (
        applications.DenseNet121,
        "conv1_relu conv2_block6_concat conv3_block12_concat conv4_block24_concat relu",
    ),
    "xception": (
        applications.Xception,
        "block1_conv2_act block3_sepconv1_act block4_sepconv1_act block13_sepconv1_act block14_sepconv2_act",
    ),
    "efficientnet_b0": (
        applications.EfficientNetB0,
        "block1a_project_bn block2b_add block3b_add block5c_add block7a_project_bn",
    ),
    "efficientnet_b7": (applications.EfficientNetB7, "block1d_add block2g_add block3g_add block5j_add block7d_add"),
}
RESNET_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3)}
CONVNEXT_BLOCKS = {96: 3, 192: 3, 384: 9, 768: 3}  # by width


def conv(x: KerasTensor, width: int, size: int = 3, **options: object) -> KerasTensor:
    return layers.Conv2D(width, size, padding="same", kernel_initializer="he_normal", **options)(x)


def normed(x: KerasTensor, width: int, size: int = 3, strides: int = 1, bias: bool = False) -> KerasTensor:
    return layers.BatchNormalization()(conv(x, width, size, strides=strides, use_bias=bias))


def relu_convs(x: KerasTensor, width: int, count: int, size: int = 3, norm: bool = False) -> KerasTensor:
    for _ in range(count):
        x = layers.ReLU()(normed(x, width, size)) if norm else conv(x, width, size, activation="relu")
    return x


def padded(x: KerasTensor, rows: int, columns: int) -> KerasTensor:
    return layers.ZeroPadding2D(((0, rows), (0, columns)))(x) if rows or columns else x


def resized(x: KerasTensor, side: int) -> KerasTensor:
    return x if x.shape[1] == side else keras.ops.image.resize(x, (side, side))


def resnet_levels(x: KerasTensor, blocks: tuple[int, ...], bottleneck: bool) -> list[KerasTensor]:
    levels = [layers.ReLU()(normed(x, 64, 7, strides=2))]
    x = layers.MaxPool2D(3, 2, "same")(levels[0])
    for group, count in enumerate(blocks):
        for block in range(count):
            width, strides = 64 << group, 2 if group and not block else 1
            y = layers.ReLU()(normed(x, width, 1)) if bottleneck else x
            y = layers.ReLU()(normed(y, width, 3, strides))
            y = normed(y, 4 * width, 1) if bottleneck else normed(y, width)
            x = layers.ReLU()(y + (x if x.shape == y.shape else normed(x, y.shape[-1], 1, strides)))
        levels.append(x)
    return levels


class LayerScale(layers.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.gamma = self.add_weight(shape[-1:], keras.initializers.Constant(0.2))

    def call(self, x: KerasTensor) -> KerasTensor:
        return x * self.gamma


def convnext_levels(x: KerasTensor) -> list[KerasTensor]:
    levels: list[KerasTensor] = []
    for width, count in CONVNEXT_BLOCKS.items():
        norm = layers.LayerNormalization()
        x = layers.Conv2D(width, 2, 2)(norm(x)) if levels else norm(layers.Conv2D(width, 4, 4)(x))
        for _ in range(count):
            y = layers.LayerNormalization()(layers.DepthwiseConv2D(7, padding="same")(x))
            x = x + LayerScale()(layers.Dense(width)(layers.Dense(4 * width, "gelu")(y)))
        levels.append(x)
    return levels


def encoder_levels(x: KerasTensor, layout: Layout) -> list[KerasTensor]:
    if isinstance(encoder := layout.encoder, Plain):
        levels: list[KerasTensor] = []
        for width, count in zip(encoder.widths, encoder.convs, strict=True):
            levels.append(relu_convs(layers.MaxPool2D()(levels[-1]) if levels else x, width, count))
        return levels
    if encoder in RESNET_BLOCKS:
        return resnet_levels(x, RESNET_BLOCKS[encoder][: layout.multiple.bit_length() - 2], encoder == "resnet50")
    if encoder == "convnext_tiny":
        return convnext_levels(x)
    application, names = APPLICATIONS[encoder]
    whole = application(include_top=False, weights=None, input_shape=x.shape[1:])
    for layer in whole.layers:
        if isinstance(layer, layers.Dropout):  # the other frameworks' models have none
            layer.rate = 0
    return keras.Model(whole.input, [whole.get_layer(name).output for name in names.split()])(x)


def unet(levels: list[KerasTensor], layout: Layout) -> KerasTensor:
    *skips, x = levels
    stride = layout.multiple
    while stride := stride // 2:
        x = relu_convs(layers.UpSampling2D()(x), layout.width * stride, layout.original, size=2)
        if skips:
            skip = skips.pop()  # Xception's first ones are a little small
            x = layers.Concatenate()([padded(skip, x.shape[1] - skip.shape[1], x.shape[2] - skip.shape[2]), x])
        x = relu_convs(x, layout.width * stride, layout.convs, norm=layout.norm)
    return conv(relu_convs(x, layouts.CLASSES, layout.original), 1, size=1)


def lateral(levels: list[KerasTensor], _: Layout) -> KerasTensor:
    pairs = zip(levels, layouts.LATERAL_WIDTHS, strict=False)
    *laterals, x = (layers.ReLU()(normed(level, width, bias=True)) for level, width in pairs)
    for width in reversed(layouts.TOP_DOWN_WIDTHS):
        x = layers.Concatenate()([laterals.pop(), layers.UpSampling2D()(conv(x, width))])
    return conv(x, 1, size=1)


def light(levels: list[KerasTensor], _: Layout) -> KerasTensor:
    *skips, x = levels
    for width in reversed(layouts.LIGHT_WIDTHS):
        below, skip = (conv(level, width, size=1, use_bias=False) for level in (x, skips.pop()))
        x = relu_convs(layers.UpSampling2D()(below) + skip, width, 1, norm=True)
    _, rows, columns, _ = x.shape
    blocks = layers.Reshape((rows, columns, 2, 2))(conv(x, 4, size=1))
    return layers.Reshape((2 * rows, 2 * columns, 1))(layers.Permute((1, 3, 2, 4))(blocks))


def deepest_maps(images: KerasTensor, layout: Layout, side: int) -> list[KerasTensor]:
    x = encoder_levels(images, layout)[-1]
    maps = [layers.MaxPool2D()(x) if isinstance(layout.encoder, Plain) else x]
    if layout.mco:
        x = resized(images, side)
        for width in layouts.MCO_WIDTHS:
            x = layers.MaxPool2D()(relu_convs(x, width, 3) + conv(x, width, size=1))
        maps.append(x)
    return maps


def dense_head(maps: list[KerasTensor], layout: Layout, side: int) -> KerasTensor:
    flat = layers.GlobalAveragePooling2D if layout.top == "classes" else layers.Flatten
    x = keras.ops.concatenate([flat()(x) for x in maps], axis=1)
    if layout.top == "classes":
        return layers.Dense(layouts.CLASSES)(layers.BatchNormalization()(x))
    for width in layout.hidden:
        x = layers.Dense(width, "relu")(x)
    return layers.Reshape((side, side, 3))(layers.Dense(side * side * 3)(x))


def make_network(layout: Layout, height: int, width: int) -> tuple[keras.Model, tuple[int, int]]:
    """The model, and its counts of all and of trainable parameters. Unused stages count, but are not computed."""
    images = keras.Input((height, width, layout.channels))
    if layout.segments:
        features = encoder_levels(padded(images, -height % layout.multiple, -width % layout.multiple), layout)
        logits = {"unet": unet, "lateral": lateral, "light": light}[layout.top](features, layout)[:, :height, :width, 0]
    else:
        side = round(height * (layout.mco or 1))
        features = deepest_maps(images, layout, side)
        logits = dense_head(features, layout, side)
    keras.Model(images, features).trainable = not layout.frozen
    whole = keras.Model(images, [logits, *features])
    # EfficientNet keeps its input's mean and variance as weights.
    weights = [weight for weight in whole.weights if not weight.path.startswith("normalization")]
    everything, trainable = (sum(math.prod(w.shape) for w in some) for some in (weights, whole.trainable_weights))
    return keras.Model(images, logits), (everything, trainable)
