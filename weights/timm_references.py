"""Store timm's features for the parity tests: python -m weights.timm_references [NAME...] (needs timm)."""

import sys

import numpy as np
import timm
import torch

from weights import synthetic

REAL = {
    "vgg16": "vgg16.tv_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet34": "resnet34.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "densenet121": "densenet121.tv_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "convnext_tiny": "convnext_tiny.fb_in22k_ft_in1k",
}
SEEDED = {
    "vgg19": "vgg19.tv_in1k",
    "xception": "legacy_xception.tf_in1k",
    "efficientnet_b7": "tf_efficientnet_b7.ra_in1k",
}


def seed(model: torch.nn.Module) -> None:
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            value.copy_(torch.from_numpy(synthetic.tensor(key, value.shape)))


def pyramid(model: torch.nn.Module, image: np.ndarray) -> list[np.ndarray]:
    """The first five of the levels that timm itself declares, after its own normalisation."""
    taps = model.feature_info
    levels = []
    hooks = [
        model.get_submodule(tap["module"]).register_forward_hook(
            lambda _module, _inputs, output: levels.append(output.permute(0, 2, 3, 1).numpy().copy())
        )
        for tap in taps[:5]
    ]
    image = (image - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    model.eval().forward_features(torch.from_numpy(image).float().permute(0, 3, 1, 2))
    for hook in hooks:
        hook.remove()
    return levels


@torch.no_grad()
def main(names: list[str]) -> None:
    for name in names:
        model = timm.create_model((REAL | SEEDED)[name], pretrained=name in REAL)
        if name in SEEDED:
            seed(model)
        levels, flipped = pyramid(model, synthetic.image()), pyramid(model, 1 - synthetic.image())
        # Levels that ignored the image would match whatever the layers before them did.
        changes = [np.abs(a - b).mean() / np.abs(a).mean() for a, b in zip(levels, flipped, strict=True)]
        print(name, "changes with the image by", np.round(changes, 3))
        assert min(changes) > 0.05
        synthetic.save_reference(name, levels, {key: v.shape for key, v in model.state_dict().items()})


if __name__ == "__main__":
    main(sys.argv[1:] or [*REAL, *SEEDED])
