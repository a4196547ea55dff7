"""Exporting a run, and opening the file as another program would."""

import json
from pathlib import Path

import jax
import onnxruntime

from jaxseg.cli import main


def exported(run, out):
    """The network as a function, and its metadata."""
    assert main(["export", str(run), "--format", out.suffix[1:], "--out", str(out)]) == 0
    stated = json.loads(Path(f"{out}.json").read_text())
    if out.suffix == ".stablehlo":
        return jax.export.deserialize(bytearray(out.read_bytes())).call, stated
    session = onnxruntime.InferenceSession(out)
    assert json.loads(session.get_modelmeta().custom_metadata_map["jaxseg"]) == stated
    assert session.get_modelmeta().description.splitlines() == stated["steps"]
    assert [session.get_inputs()[0].shape, session.get_outputs()[0].shape] == [
        stated[end]["shape"] for end in ("input", "output")
    ]
    return lambda images: session.run([stated["output"]["name"]], {stated["input"]["name"]: images})[0], stated
