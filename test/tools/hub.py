#!/usr/bin/env python3
"""Downloads public models from Hugging Face and exports them: hub.py DIRECTORY [NAME...]

Writes DIRECTORY/NAME.onnx and a sample input NAME.npz. Existing exports are kept.
`make test-hub` installs the dependencies (test/requirements-hub.txt).
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

Feed = dict[str, np.ndarray]

SCENE = Path(__file__).resolve().parents[1] / "data/cases/unpool_scenes/scene_00.png"
IMAGENET_MEAN = np.float32([123.675, 116.28, 103.53])
IMAGENET_STD = np.float32([58.395, 57.12, 57.375])
SENTENCES = ["The lanes are wrong after conversion.", "Which layer is to blame?"]


class FieldSelector(torch.nn.Module):
    """Returns selected fields of a transformers model's output as a tuple of tensors."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.model(x)
        return tuple(outputs[name] for name in self.names)


def load_scene_feed(height: int, width: int) -> Feed:
    pixels = np.float32(Image.open(SCENE).convert("RGB").resize((width, height)))
    planes = ((pixels - IMAGENET_MEAN) / IMAGENET_STD).transpose(2, 0, 1)
    return {"pixels": np.ascontiguousarray(planes[None])}


def export_module(module: torch.nn.Module, feed: Feed, path: Path, **options: object) -> Feed:
    example = tuple(torch.from_numpy(array) for array in feed.values())
    with torch.no_grad():
        torch.onnx.export(
            module.eval(), example, path, input_names=list(feed), external_data=False, **options
        )
    return feed


def export_resnet18(path: Path, dynamo: bool) -> Feed:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    return export_module(
        model, load_scene_feed(224, 224), path, output_names=["logits"], dynamo=dynamo
    )


def export_dinov2(path: Path) -> Feed:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    module = FieldSelector(model, ["last_hidden_state", "pooler_output"])
    return export_module(module, load_scene_feed(224, 224), path)


def export_detr(path: Path) -> Feed:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    names = ["logits", "pred_boxes"]
    # Dynamic axes keep the shape arithmetic in the graph, as in typical exports.
    sizes = {"pixels": {0: "batch", 2: "height", 3: "width"}}
    module, feed = FieldSelector(model, names), load_scene_feed(224, 320)
    return export_module(module, feed, path, output_names=names, dynamic_axes=sizes, dynamo=False)


def download_minilm(path: Path, file: str) -> Feed:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, f"onnx/{file}.onnx"), path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="np"))


MODELS: dict[str, Callable[[Path], Feed]] = {
    "resnet18_torchscript": partial(export_resnet18, dynamo=False),
    "resnet18_dynamo": partial(export_resnet18, dynamo=True),
    "minilm": partial(download_minilm, file="model"),
    "minilm_quantized": partial(download_minilm, file="model_quantized"),
    "detr": export_detr,
    "dinov2": export_dinov2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    args = parser.parse_args()
    args.directory.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        # The input is written last, so it marks a completed export.
        sample = args.directory / f"{name}.npz"
        if not sample.exists():
            print(f"exporting {name}", flush=True)
            np.savez(sample, **MODELS[name](sample.with_suffix(".onnx")))


if __name__ == "__main__":
    main()
