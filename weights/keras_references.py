"""Store Keras' VGG features and .h5 layouts: python -m weights.keras_references FOLDER (needs Keras 3).

The weights are seeded. The .h5 files that Keras writes of them are left in FOLDER.
"""

import sys
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from weights import synthetic

NETWORKS = {"vgg16": keras.applications.VGG16, "vgg19": keras.applications.VGG19}


def seed(model: keras.Model) -> dict[str, np.ndarray]:
    seeded = {}
    for layer in model.layers:
        if isinstance(layer, keras.layers.Conv2D):
            for weight in layer.weights:
                key = f"{layer.name}/{weight.name}"
                seeded[key] = synthetic.tensor(key, weight.shape, outputs_last=True)
                weight.assign(seeded[key])
    return seeded


def listing(path: Path, seeded: dict[str, np.ndarray]) -> dict[str, Any]:
    """Each data set of the file, with the key and shape of the seeded tensor it holds, if it holds one."""
    found = {}

    def identify(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            held = np.asarray(item)
            found[name] = next(([k, v.shape] for k, v in seeded.items() if np.array_equal(v, held)), None)

    with h5py.File(path) as file:
        file.visititems(identify)
    return found


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, network in NETWORKS.items():
        files = {}
        for top in ("top", "notop"):
            size = 32 if top == "top" else None  # A small input keeps the dense layers small.
            model = network(include_top=top == "top", weights=None, input_shape=(size, size, 3))
            seeded = seed(model)
            for suffix, save in ((".h5", model.save), (".weights.h5", model.save_weights)):
                save(path := folder / f"{name}_{top}{suffix}")
                files[top + suffix] = listing(path, seeded)
        taps = [layer.input for layer in model.layers if layer.name.endswith("_pool")]
        image = keras.applications.vgg16.preprocess_input(255 * synthetic.image())
        levels = keras.Model(model.input, taps)(image)
        synthetic.save_reference(f"keras_{name}", [np.asarray(level) for level in levels], files)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
