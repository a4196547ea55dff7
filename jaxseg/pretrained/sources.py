"""Where each encoder's ImageNet weights come from."""

from dataclasses import dataclass

from jaxseg.pretrained.normalisation import INCEPTION, TORCHVISION, Normalisation


@dataclass(frozen=True)
class Source:
    """One model.safetensors on the Hugging Face hub.

    Attributes:
        repository: its repository.
        licence: the licence of the weights.
        head: the top-level layers that make the classifier, which an encoder leaves out.
        stem: the first convolution, and the batch norm after it if there is one.
        revision: a commit, or "main" where the file has never been fetched and checked.
        sha256: `tensors.digest` of the encoder's tensors at that commit.
        normalisation: the input scaling it was trained with.
    """

    repository: str
    licence: str
    head: tuple[str, ...]
    stem: tuple[str, str | None]
    revision: str = "main"
    sha256: str | None = None
    normalisation: Normalisation = TORCHVISION

    def keeps(self, key: str) -> bool:
        """Whether a tensor of the file belongs to the encoder.

        >>> [SOURCES["resnet18"].keeps(key) for key in ("bn1.bias", "bn1.num_batches_tracked", "fc.bias")]
        [True, False, False]
        """
        return key.split(".")[0] not in self.head and not key.endswith(".num_batches_tracked")


_VGG_HEAD = ("pre_logits", "head", "classifier")

SOURCES = {
    "vgg16": Source(
        "timm/vgg16.tv_in1k",
        "BSD-3-Clause",
        head=_VGG_HEAD,
        stem=("conv1", None),
        revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        sha256="7a701e012cd0f23cf879222866578b97a3cf6e1b0685ae077bdaee39a8134d4a",
    ),
    "vgg19": Source("timm/vgg19.tv_in1k", "BSD-3-Clause", head=_VGG_HEAD, stem=("conv1", None)),
    "resnet18": Source(
        "timm/resnet18.a1_in1k",
        "Apache-2.0",
        head=("fc",),
        stem=("conv1", "bn1"),
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="e783264d823f1b11b442179d4842d13f9ed3269445112d1504d34aba3903f239",
    ),
    "resnet34": Source(
        "timm/resnet34.a1_in1k",
        "Apache-2.0",
        head=("fc",),
        stem=("conv1", "bn1"),
        revision="0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        sha256="4bfd83c0d24dae7d7b7343cadce0a0396e8f41a2242ef176ec0e17547716d0ee",
    ),
    "resnet50": Source(
        "timm/resnet50.a1_in1k",
        "Apache-2.0",
        head=("fc",),
        stem=("conv1", "bn1"),
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        sha256="5a6f821186c03f8fcb5f6db9bfa28606ab3d536cce6ae937b639d124b3bcbdc2",
    ),
    "densenet121": Source(
        "timm/densenet121.tv_in1k",
        "Apache-2.0",
        head=("classifier",),
        stem=("conv0", "norm0"),
        revision="f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
        sha256="a0893d71b47b8a981bebd7f9e7725d5aa329a62f9054fe964f7ba1963e5fe8be",
    ),
    "xception": Source(
        "timm/legacy_xception.tf_in1k",
        "Apache-2.0",
        head=("fc",),
        stem=("conv1", "bn1"),
        normalisation=INCEPTION,
    ),
    "efficientnet_b0": Source(
        "timm/efficientnet_b0.ra_in1k",
        "Apache-2.0",
        head=("conv_head", "bn2", "classifier"),
        stem=("conv_stem", "bn1"),
        revision="1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
        sha256="7d9e00e31bdaf99c6505677823af5c659305a6fc8b685c98025fb1f8696010d1",
    ),
    "efficientnet_b7": Source(
        "timm/tf_efficientnet_b7.ra_in1k",
        "Apache-2.0",
        head=("conv_head", "bn2", "classifier"),
        stem=("conv_stem", "bn1"),
    ),
    "convnext_tiny": Source(
        "timm/convnext_tiny.fb_in22k_ft_in1k",
        "Apache-2.0",
        head=("head",),
        stem=("stem_0", None),
        revision="bc48a87f119bae1b06418f5340bfa97ef75d4609",
        sha256="99faa3653400a8553a0d4304b9db5c8e1787bf0d353717d299560976e3442b52",
    ),
}
