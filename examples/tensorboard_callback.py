"""Logging each epoch to TensorBoard. It needs `pip install tensorboardX`."""

import tempfile
from pathlib import Path

from tensorboardX import SummaryWriter

import jaxseg

folder = Path(tempfile.mkdtemp())

with SummaryWriter(folder / "logs") as writer:

    def log(row: dict) -> None:
        for name, value in row.items():
            if name != "epoch" and value is not None:
                writer.add_scalar(name, value, row["epoch"])

    run = jaxseg.train(model="unet_1x4", size=16, epochs=2, callbacks=[log], out=folder / "run")
print(f"See the curves with: tensorboard --logdir {folder / 'logs'}")
