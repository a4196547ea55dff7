"""Keras' side of the speed benchmark, on TensorFlow. The one argument, auto, on or off, chooses jit_compile."""

import sys
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from bench.workers import layouts
from bench.workers.keras_models import make_network, resized
from bench.workers.protocol import PREDICT, TRAIN, Job, Workload, serve


def fused_adam(weights: Sequence[tf.Variable]) -> Callable[[Sequence[tf.Tensor]], None]:
    """TensorFlow's one-kernel update. Keras' own Adam makes several passes over the weights."""
    adam = tf.compat.v1.train.AdamOptimizer(layouts.LEARNING_RATE, *layouts.BETAS, layouts.EPSILON)
    return lambda gradients: adam.apply_gradients(zip(gradients, weights, strict=True))


def losses(layout: layouts.Layout, logits: tf.Tensor, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    if layout.segments:
        return tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(targets, tf.float32), logits)
    if layout.top == "classes":
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(targets, tf.int32), logits)
    return tf.square(tf.sigmoid(logits) - resized(images, logits.shape[1]))


def build(job: Job) -> Workload:
    gpus = tf.config.list_physical_devices("GPU")
    compiled = {"auto": bool(gpus), "on": True, "off": False}[sys.argv[1]]
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(precision := "mixed_bfloat16" if gpus else "float32")
    layout = layouts.LAYOUTS[job.model]
    network, counts = make_network(layout, job.height, job.width)
    weights = [weight.value for weight in network.trainable_weights]
    update = fused_adam(weights)
    activate = tf.nn.softmax if layout.top == "classes" else tf.sigmoid
    batches = layouts.synthetic_batches(job, layout.channels, layout.segments)

    @tf.function(jit_compile=compiled, autograph=False)
    def step(images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            logits = tf.cast(network(images, training=True), tf.float32)
            loss = tf.reduce_mean(losses(layout, logits, images, targets))
        update(tape.gradient(loss, weights))
        return loss

    @tf.function(jit_compile=compiled, autograph=False)
    def forward(images: tf.Tensor) -> tf.Tensor:
        return activate(tf.cast(network(images, training=False), tf.float32))

    def train() -> float:
        values = [step(*batch) for batch in batches]
        tf.test.experimental.sync_devices()
        return float(values[-1])

    def predict() -> list[np.ndarray]:
        return [forward(images).numpy() for images, _ in batches]

    mode = "jit_compile" if compiled else "tf.function"
    return Workload(
        counts=counts,
        version=f"Keras {keras.__version__} on TensorFlow {tf.__version__}, {mode}, {precision}",
        device=tf.config.experimental.get_device_details(gpus[0])["device_name"] if gpus else "cpu",
        rows={PREDICT: predict, TRAIN: train},
        device_peak_bytes=lambda: tf.config.experimental.get_memory_info("GPU:0")["peak"] if gpus else None,
    )


if __name__ == "__main__":
    serve(build)
