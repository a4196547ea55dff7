"""A trained model as a file for other runtimes."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from jaxseg.errors import JaxsegError, refuse, unknown
from jaxseg.exporters.metadata import describe_export
from jaxseg.exporters.stablehlo import to_stablehlo
from jaxseg.files import replacing, write_json
from jaxseg.inference import model_file
from jaxseg.inference.predictor import Predictor
from jaxseg.reporting.console import say

Format = Literal["onnx", "stablehlo"]


def export(
    run: str | Path, *, out: str | Path, format: Format | None = None, overwrite: bool = False, model: Any = None
) -> Path:
    """Write a run's network to `out`, which is returned, and how to use it to `out` + ".json".

    Without a `format`, the suffix of `out` names it. `model` is as for `load`.
    """
    path, beside = Path(out), Path(f"{Path(out)}.json")
    chosen = format or path.suffix.removeprefix(".").lower()
    if chosen not in get_args(Format):
        unclear = JaxsegError(f"The name {path} does not say which format. Add --format onnx or --format stablehlo.")
        raise unknown("format", chosen, get_args(Format)) if format else unclear
    predictor = replace(model_file.load(run, model=model), precision="float32")
    if path.is_dir() or (path.exists() and path.samefile(model_file.locate(run))):
        raise JaxsegError(f"{path} is a folder or the model itself. Give --out a new file, such as model.{chosen}.")
    taken = [file for file in (path, beside) if file.exists() and not overwrite]
    refuse(f"{file} exists. Choose another --out, or add --overwrite." for file in taken)

    metadata = describe_export(predictor)
    shape = metadata["input"]["shape"][1:]
    data = (
        _onnx(predictor, shape, metadata)
        if chosen == "onnx"
        else to_stablehlo(predictor.apply, predictor.variables, shape)
    )
    with replacing(path) as scratch:
        scratch.write_bytes(data)
        write_json(beside, metadata)
    say(f"Wrote {path}. {beside} says how to prepare its input and read its output.")
    return path


def _onnx(predictor: Predictor, shape: list[int], metadata: dict[str, Any]) -> bytes:
    from jaxseg.exporters.onnx_model import to_onnx

    model = to_onnx(predictor.apply, predictor.variables, shape, metadata["output"]["name"])
    model.doc_string, model.producer_version = "\n".join(metadata["steps"]), metadata["jaxseg"]
    model.metadata_props.add(key="jaxseg", value=json.dumps(metadata))
    return model.SerializeToString()
