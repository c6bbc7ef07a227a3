"""Checks torch tensors and dump_torch(). A script, since torch's environment has no pytest."""

import numpy as np
import onnx
import torch
import torchvision
from torch import nn

import nnparity


class Block(nn.Module):
    """Has a foldable and a non-foldable BatchNorm, and an in-place ReLU that is called twice."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.bn = nn.BatchNorm2d(3)
        self.relu = nn.ReLU(inplace=True)
        self.tail = nn.Sequential(nn.Conv2d(3, 3, 1), nn.SiLU(), nn.BatchNorm2d(3), nn.Dropout())

    def forward(self, x):
        y = self.relu(self.bn(self.conv(x)))
        y += x
        return self.tail(self.relu(y))


def export_model(module, x, dynamo):
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.running_mean, std=0.2)
            nn.init.uniform_(layer.running_var, 0.5, 2)
    torch.onnx.export(module.eval(), (x,), "model.onnx", dynamo=dynamo, verbose=False)
    return onnx.load("model.onnx")


def assert_dump_matches_layers(module, x, model, min_count):
    dump = nnparity.dump_torch(module, x, model)
    expected = nnparity.run(model, x, layers=True).layers
    assert len(dump) >= min_count, list(dump)
    for name, array in dump.items():
        assert np.linalg.norm(array - expected[name]) <= 1e-4 * np.linalg.norm(expected[name]), name
    assert nnparity.assert_parity(model, x, dump, allow_noise=False).unpaired == []


def check_exporter(dynamo):
    x = torch.randn(1, 3, 8, 8)
    up = nn.Upsample(scale_factor=2, mode="bilinear")
    module = nn.Sequential(Block(), nn.Sequential(Block(), up), nn.Flatten(2), nn.Linear(256, 4))
    model = export_model(module, x, dynamo)
    assert_dump_matches_layers(module, x, model, min_count=2 * 6 + 3)
    up.align_corners = True
    report = nnparity.compare(model, x, nnparity.dump_torch(module, x.numpy(), model))
    assert (len(report.findings), report.cause.kind) == (1, "resize.coordinates"), report
    assert not any(layer._forward_hooks for layer in module.modules())

    x = torch.randn(1, 3, 64, 64)
    module = torchvision.models.resnet18()
    assert_dump_matches_layers(module, x, export_model(module, x, dynamo), min_count=20 + 17 + 3)


def check_tensors():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2,3] x) => (float[2,3] y) {y = Neg(x)}'
    )
    x = torch.arange(6.0).reshape(2, 3)
    assert nnparity._tensors.to_dense_array(x, "it")[1].ctypes.data == x.data_ptr()
    for tensor in [
        x.clone().requires_grad_(),
        x.T.contiguous().T,
        x.bfloat16(),
        x.half(),
        x.long(),
    ]:
        assert np.array_equal(nnparity.run(model, tensor)["y"], -x.numpy())
        assert nnparity.compare(model, tensor, {"y": -tensor}).ok


if __name__ == "__main__":
    torch.manual_seed(0)
    check_tensors()
    check_exporter(dynamo=False)
    check_exporter(dynamo=True)
    print("all passed")
