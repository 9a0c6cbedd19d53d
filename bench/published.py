#!/usr/bin/env -S uv run --script
# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "onnx", "onnxruntime", "onnxscript", "scikit-image", "sympy", "timm", "torch", "torchvision", "transformers<5",
# ]
# ///
"""Export architectures whose times on devices Qualcomm publishes: published.py [NAME...]

The names, input shapes, precisions and the steps around each network follow Qualcomm AI Hub Models 0.65.0. The weights
are random. Each lands in $ZOO/published/NAME[-w8a8|-w8a16] as model.onnx and inputs.npz, for device_times.py to price.
"""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import timm
import torch
import torchvision
import transformers
import zoo
from onnxruntime import quantization as q
from onnxruntime.quantization.execution_providers import qnn
from torch import Tensor, nn


class Around(nn.Module):
    """A network with steps before and after it: `steps` takes the network and the inputs."""

    def __init__(self, net: nn.Module, steps: Callable[..., Tensor]) -> None:
        super().__init__()
        self.net, self.steps = net, steps

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.steps(self.net, *inputs)


def normalised(image: Tensor) -> Tensor:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 1, 3, 1, 1)
    return (image - mean) / deviation


def on_images(net: nn.Module, *shape: int, steps: Callable[..., Tensor] | None = None) -> zoo.Source:
    """`shape` is the input's, without the batch. By default the image is normalised first."""
    image = torch.rand(2, *shape)
    module = Around(net, steps or (lambda net, x: net(normalised(x))))
    for parameter in module.parameters():  # The exporter would share or drop weights that are all zeros or all ones.
        if parameter.numel() > 1 and parameter.min() == parameter.max():
            parameter.data += 0.02 * torch.randn_like(parameter)
    # Batch norm is fitted, or activations would vanish. A corner of a large image is enough.
    torch.optim.swa_utils.update_bn([image[..., :224, :224]], module)
    return zoo.Source(module, [{"image": image[:1].numpy()}])


def plainly(net: nn.Module, image: Tensor) -> Tensor:
    return net(image)


def centred(net: nn.Module, image: Tensor) -> Tensor:
    return net(image * 2 - 1)


def logits(net: nn.Module, image: Tensor) -> Tensor:
    return net(normalised(image))[0]


def vision(name: str, side: int = 224) -> zoo.Source:
    return on_images(torchvision.models.get_model(name), 3, side, side)


def from_timm(name: str, side: int = 224) -> zoo.Source:
    return on_images(timm.create_model(name), 3, side, side)


def inception(name: str, side: int) -> zoo.Source:
    net = torchvision.models.get_model(name, aux_logits=False, init_weights=False)
    return on_images(net, 3, side, side, steps=centred)


def configured(kind: str, **options: Any) -> nn.Module:
    model = getattr(transformers, kind)
    return model(model.config_class(attn_implementation="eager", **options))


def on_tokens(net: nn.Module, length: int, steps: Callable[..., Tensor]) -> zoo.Source:
    for parameter in net.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.02 * torch.randn_like(parameter)
    tokens = torch.randint(1000, 30000, (1, length), dtype=torch.int32).numpy()
    mask = (np.arange(length) < length // 2).astype(np.float32)[None]
    return zoo.Source(Around(net, steps), [{"tokens": tokens, "mask": mask}])


def masked_word(kind: str, **options: Any) -> zoo.Source:
    """Scores the whole vocabulary at each of 384 tokens, and picks the best word at one of them."""
    net = configured(kind, tie_word_embeddings=False, **options)
    return on_tokens(net, 384, lambda net, tokens, mask: net(tokens, attention_mask=mask).logits[:, 5].argmax(-1))


def minilm() -> zoo.Source:
    def embed(net: nn.Module, tokens: Tensor, mask: Tensor) -> Tensor:
        total = (net(tokens, attention_mask=mask)[0] * mask[..., None]).sum(1)
        return nn.functional.normalize(total / mask.sum(1, keepdim=True))

    return on_tokens(configured("BertModel", hidden_size=384, num_hidden_layers=6, intermediate_size=1536), 128, embed)


def conv(inputs: int, outputs: int, size: int = 3, **options: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, **options)
    nn.init.kaiming_normal_(layer.weight)
    return layer


def chain(widths: list[int], activation: Callable[[int], nn.Module]) -> list[nn.Module]:
    """3 x 3 convolutions from each width to the next, with an activation between each two."""
    pairs = [(conv(a, b), activation(b)) for a, b in itertools.pairwise(widths)]
    return [layer for pair in pairs for layer in pair][:-1]


def residual(*layers: nn.Module) -> nn.Module:
    return Around(nn.Sequential(*layers), lambda net, x: x + net(x))


def dncnn() -> zoo.Source:
    net = nn.Sequential(*chain([1, *[64] * 16, 1], lambda _: nn.ReLU()))
    return on_images(net, 1, 256, 256, steps=lambda net, x: (x - net(x)).clamp(0, 1))


def quicksrnet(layers: int) -> zoo.Source:
    body = chain([3, *[32] * layers, 48], lambda _: nn.Hardtanh(0, 1))
    return on_images(nn.Sequential(*body, nn.Hardtanh(0, 1), nn.PixelShuffle(4)), 3, 128, 128, steps=plainly)


def compact_esrgan() -> zoo.Source:
    net = nn.Sequential(*chain([3, *[64] * 33, 48], nn.PReLU), nn.PixelShuffle(4))
    return on_images(net, 3, 128, 128, steps=lambda net, x: net(x) + nn.functional.interpolate(x, scale_factor=4))


def srresnet() -> zoo.Source:
    blocks = [residual(conv(64, 64), nn.PReLU(), conv(64, 64), nn.BatchNorm2d(64)) for _ in range(16)]
    doublings = [nn.Sequential(conv(64, 256), nn.PixelShuffle(2), nn.PReLU()) for _ in range(2)]
    trunk = residual(*blocks, conv(64, 64))
    net = nn.Sequential(conv(3, 64, 9), nn.PReLU(), trunk, *doublings, conv(64, 3, 9), nn.Hardtanh(0, 1))
    return on_images(net, 3, 128, 128, steps=plainly)


def yamnet() -> zoo.Source:
    net = timm.create_model("mobilenetv1_100", in_chans=1, num_classes=521, act_layer=nn.ReLU)
    return on_images(net, 1, 96, 64, steps=plainly)


def fcn() -> zoo.Source:
    net = torchvision.models.get_model("fcn_resnet50", weights_backbone=None)
    return on_images(net, 3, 520, 520, steps=lambda net, x: net(normalised(x))["out"].argmax(1).byte())


def video() -> zoo.Source:
    return on_images(torchvision.models.get_model("mc3_18"), 3, 16, 112, 112, steps=lambda net, x: net(x).softmax(1))


def mobile_vit() -> zoo.Source:
    net = configured("MobileViTForImageClassification", num_labels=1000)
    return on_images(net, 3, 256, 256, steps=lambda net, x: net(x)[0])


def detr() -> zoo.Source:
    def detect(net: nn.Module, image: Tensor) -> Tensor:
        found = net(normalised(image))
        return torch.cat([found.pred_boxes, found.logits.softmax(-1).amax(-1, keepdim=True)], -1)

    net = configured("DetrForObjectDetection", num_labels=91, use_pretrained_backbone=False)
    return on_images(net, 3, 480, 480, steps=detect)


def on_hub_images(kind: str, side: int, **options: Any) -> zoo.Source:
    return on_images(configured(kind, **options), 3, side, side, steps=logits)


class Architecture(NamedTuple):
    quantised: str  # The precisions that are published, beside floats.
    build: Callable[[], zoo.Source]


ARCHITECTURES = {
    name: Architecture(*entry)
    for name, entry in {
        "squeezenet1_1": ("w8a8", lambda: vision("squeezenet1_1")),
        "resnet18": ("w8a8", lambda: vision("resnet18")),
        "resnet50": ("w8a8", lambda: vision("resnet50")),
        "resnext50": ("w8a8", lambda: vision("resnext50_32x4d")),
        "regnet": ("w8a8", lambda: vision("regnet_x_3_2gf")),
        "regnet_y_800mf": ("w8a8", lambda: vision("regnet_y_800mf")),
        "dla102x": ("w8a8", lambda: from_timm("dla102x")),
        "densenet121": ("w8a8 w8a16", lambda: vision("densenet121")),
        "googlenet": ("w8a8", lambda: inception("googlenet", 224)),
        "inception_v3": ("w8a8", lambda: inception("inception_v3", 299)),
        "shufflenet_v2": ("w8a8 w8a16", lambda: vision("shufflenet_v2_x0_5")),
        "mnasnet05": ("w8a16", lambda: vision("mnasnet0_5")),
        "mobilenet_v2": ("w8a8 w8a16", lambda: vision("mobilenet_v2")),
        "mobilenet_v3_large": ("w8a8", lambda: vision("mobilenet_v3_large")),
        "yamnet": ("w8a8 w8a16", yamnet),
        "efficientnet_b0": ("", lambda: vision("efficientnet_b0")),
        "efficientnet_b4": ("w8a16", lambda: vision("efficientnet_b4", 380)),
        "efficientnet_v2_s": ("w8a16", lambda: vision("efficientnet_v2_s", 384)),
        "convnext_tiny": ("w8a8 w8a16", lambda: vision("convnext_tiny")),
        "quicksrnetmedium": ("w8a8", lambda: quicksrnet(6)),
        "real_esrgan_general_x4v3": ("w8a8", compact_esrgan),
        "dncnn": ("w8a8", dncnn),
        "srgan": ("w8a8 w8a16", srresnet),
        "efficientformer": ("w8a16", lambda: from_timm("efficientformer_l1")),
        "levit": ("w8a16", lambda: on_hub_images("LevitForImageClassification", 224, **LEVIT_128S)),
        "mobile_vit": ("w8a16", mobile_vit),
        "minilm_v2": ("w8a8", minilm),
        "segformer_base": (
            "w8a8 w8a16",
            lambda: on_hub_images("SegformerForSemanticSegmentation", 512, num_labels=150),
        ),
        "resnet_mixed": ("w8a8 w8a16", video),
        "fcn_resnet50": ("w8a8", fcn),
        "vit": ("w8a8 w8a16", lambda: vision("vit_b_16")),
        "distil_bert_base_uncased_hf": ("w8a16", lambda: masked_word("DistilBertForMaskedLM")),
        "albert_base_v2_hf": ("w8a16", lambda: masked_word("AlbertForMaskedLM", **ALBERT_BASE)),
        "detr_resnet50": ("", detr),
    }.items()
}
LEVIT_128S = {"num_labels": 1000, "num_attention_heads": [4, 6, 8], "depths": [2, 3, 4]}
ALBERT_BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}


def quantize(ready: Path, feeds: list[zoo.Feed], path: Path, precision: str) -> None:
    """Weights are int8, with a scale for each channel of a convolution. QNN takes a norm's weights only as uint8."""
    nodes = onnx.load(ready).graph.node
    norms = [node for node in nodes if node.op_type in ("BatchNormalization", "LayerNormalization")]
    config = qnn.get_qnn_qdq_config(
        ready,
        zoo.Samples(feeds),
        activation_type=q.QuantType.QUInt16 if precision == "w8a16" else q.QuantType.QUInt8,
        weight_type=q.QuantType.QInt8,
        per_channel=True,
        init_overrides={node.input[1]: [{"quant_type": q.QuantType.QUInt8, "symmetric": False}] for node in norms},
        add_qtype_converts=False,
    )
    q.quantize(ready, path, config)


def build(name: str) -> None:
    precisions = ["", *ARCHITECTURES[name].quantised.split()]
    folders = {precision: zoo.ZOO / "published" / f"{name}-{precision}".rstrip("-") for precision in precisions}
    if all((folder / "inputs.npz").exists() for folder in folders.values()):
        return
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)  # The fast path has no ONNX form.
    source = ARCHITECTURES[name].build()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        ready = zoo.prepare(source, scratch)
        for precision, folder in folders.items():
            folder.mkdir(parents=True, exist_ok=True)
            if precision:
                quantize(ready, source.feeds, folder / "model.onnx", precision)
            else:
                shutil.copy(ready, folder / "model.onnx")
            np.savez(folder / "inputs.npz", **source.feeds[0])
            print(folder, flush=True)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ARCHITECTURES):
        sys.exit(f"unknown name {unknown.pop()!r}; the architectures are {', '.join(ARCHITECTURES)}")
    for wanted in sys.argv[1:] or ARCHITECTURES:
        build(wanted)
