"""The three models in Keras on TensorFlow. The one argument, auto, on or off, chooses jit_compile."""

import sys
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers

from bench.workers import layouts
from bench.workers.protocol import PREDICT, TRAIN, Workload, serve


def conv(x: KerasTensor, width: int, size: int = 3, activation: str | None = None) -> KerasTensor:
    return layers.Conv2D(width, size, padding="same", activation=activation, kernel_initializer="he_normal")(x)


def relu_convs(x: KerasTensor, width: int, count: int) -> KerasTensor:
    for _ in range(count):
        x = conv(x, width, activation="relu")
    return x


def vgg_levels(x: KerasTensor, convs: Sequence[int]) -> list[KerasTensor]:
    levels: list[KerasTensor] = []
    for width, count in zip(layouts.VGG_WIDTHS, convs, strict=True):
        levels.append(relu_convs(layers.MaxPool2D()(levels[-1]) if levels else x, width, count))
    return levels


def unet_vgg16(size: int) -> tuple[keras.Model, int]:
    """The model, which leaves out block 5, and its parameter count, which includes it."""
    images = keras.Input((size, size, 3))
    levels = vgg_levels(images, layouts.VGG16_CONVS)
    keras.Model(images, levels).trainable = False
    laterals = [
        layers.ReLU()(layers.BatchNormalization()(conv(level, width)))
        for level, width in zip(levels, layouts.LATERAL_WIDTHS, strict=False)
    ]
    x = laterals.pop()
    for width in reversed(layouts.TOP_DOWN_WIDTHS):
        x = layers.Concatenate()([laterals.pop(), layers.UpSampling2D()(conv(x, width))])
    logits = conv(x, 1, size=1)
    return keras.Model(images, logits), keras.Model(images, [logits, levels[-1]]).count_params()


def fusion(model: str, size: int) -> tuple[keras.Model, int]:
    side = layouts.mco_side(model, size)
    images, targets = keras.Input((size, size, 3)), keras.Input((side, side, 3))
    x = targets
    for width in layouts.MCO_WIDTHS:
        x = layers.MaxPool2D()(relu_convs(x, width, 3) + conv(x, width, size=1))
    branches = x, layers.MaxPool2D()(vgg_levels(images, layouts.VGG19_CONVS)[-1])
    x = layers.Concatenate()([layers.Flatten()(branch) for branch in branches])
    for width in layouts.HIDDEN_WIDTHS[model]:
        x = layers.Dense(width, "relu")(x)
    x = layers.Reshape((side, side, 3))(layers.Dense(side * side * 3, "sigmoid")(x))
    network = keras.Model([images, targets], x)
    return network, network.count_params()


def fused_adam(weights: Sequence[tf.Variable]) -> Callable[[Sequence[tf.Tensor]], None]:
    """TensorFlow's one-kernel update. Keras' own Adam makes several passes over the weights."""
    adam = tf.compat.v1.train.AdamOptimizer(layouts.LEARNING_RATE, *layouts.BETAS, layouts.EPSILON)
    return lambda gradients: adam.apply_gradients(zip(gradients, weights, strict=True))


def build(model: str, size: int, batch: int, images: int) -> Workload:
    gpus = tf.config.list_physical_devices("GPU")
    compiled = {"auto": bool(gpus), "on": True, "off": False}[sys.argv[1]]
    keras.utils.set_random_seed(0)
    segments = model == "unet_vgg16"
    network, parameters = unet_vgg16(size) if segments else fusion(model, size)
    weights = [weight.value for weight in network.trainable_weights]
    update = fused_adam(weights)
    batches = layouts.synthetic_batches(model, size, batch, images)

    @tf.function(jit_compile=compiled, autograph=False)
    def step(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            if segments:
                losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, network(inputs, training=True))
            else:
                losses = tf.square(network([inputs, targets], training=True) - targets)
            loss = tf.reduce_mean(losses)
        update(tape.gradient(loss, weights))
        return loss

    @tf.function(jit_compile=compiled, autograph=False)
    def forward(inputs: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(network(inputs, training=False))

    def train() -> float:
        losses = [step(*pair) for pair in batches]
        tf.test.experimental.sync_devices()
        return float(losses[-1])

    def predict() -> list[np.ndarray]:
        return [forward(inputs).numpy() for inputs, _ in batches]

    mode = "jit_compile" if compiled else "tf.function"
    return Workload(
        parameters=parameters,
        version=f"Keras {keras.__version__} on TensorFlow {tf.__version__}, {mode}",
        device=tf.config.experimental.get_device_details(gpus[0])["device_name"] if gpus else "cpu",
        rows={TRAIN: train, PREDICT: predict} if segments else {TRAIN: train},
        device_peak_bytes=lambda: tf.config.experimental.get_memory_info("GPU:0")["peak"] if gpus else None,
    )


if __name__ == "__main__":
    serve(build)
