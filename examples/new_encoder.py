"""Your own encoder, trained by jaxseg without editing the package."""

import tempfile

import flax.linen as nn

import jaxseg
from jaxseg.encoders import Encoder


class Narrow(Encoder):
    strides = (2, 4)

    def stage(self, stage, x):
        x = stage.conv("conv", x, 8 * stage.number, stride=2, use_bias=False)
        return nn.relu(stage.norm("norm", x))


jaxseg.register_encoder("narrow", Narrow)
with tempfile.TemporaryDirectory() as folder:
    run = jaxseg.train(model="unet_narrow", size=32, epochs=4, learning_rate=1e-2, out=folder)
    dice = run.metrics["test"]["dice"]
print(f"Dice on synthetic phantoms: {dice:.2f}")
