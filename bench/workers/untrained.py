"""A named model with random weights. Arguments: its name, its size, and a .safetensors or .onnx file to write."""

import math
import sys
from pathlib import Path

import jax
import numpy as np

import jaxseg
from bench.workers.layouts import CLASSES
from jaxseg.data.grid import Grid
from jaxseg.data.intensity import Scaling
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference import model_file
from jaxseg.inference.model_file import PREDICTORS
from jaxseg.inference.predictor import Predictor
from jaxseg.models import model_spec


def untrained(model: str, size: int) -> Predictor:
    spec, rng = model_spec(model, size=size, classes=CLASSES), np.random.default_rng(0)

    # NumPy draws them, as the real initialisers would each be compiled first.
    def draw(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key == "kernel":
            return rng.standard_normal(leaf.shape, np.float32) / math.sqrt(math.prod(leaf.shape[:-1]))
        return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)

    kind, channels = spec.task, spec.channels
    grid = Grid((size if spec.axes == 3 else 1, size, size), size)
    return PREDICTORS[kind](
        spec,
        jax.tree.map_with_path(draw, spec.shapes()),
        Preprocessing(grid, (Scaling("8-bit"),) * channels, colour=channels == 3),
        LabelScheme(tuple(range(CLASSES))) if kind == "segmentation" else None,
        tuple(map(str, range(CLASSES))) if kind == "classification" else (),
    )


def main(model: str, size: int, out: Path) -> None:
    model_file.write(saved := out.with_suffix(".safetensors"), untrained(model, size))
    if out != saved:
        jaxseg.export(saved, format="onnx", out=out)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
