"""Twenty kinds of network with seeded random weights. Each function gives a module and example inputs."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[Tensor, ...]]


class Wrapped(nn.Module):  # type: ignore[misc]
    """A function of tensors, with the modules that it uses."""

    def __init__(self, function: Any, *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def image(height: int, width: int, channels: int = 3) -> tuple[Tensor]:
    return (torch.randn(1, channels, height, width),)


def tokens(count: int) -> tuple[Tensor]:
    return (torch.randint(5, 1000, (1, count)),)


def deeplab() -> Example:
    net = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return Wrapped(lambda x: net(x)["out"], net), image(384, 384)


def camera() -> Example:
    net = torchvision.models.mobilenet_v3_small()

    def classify(frame: Tensor) -> Any:
        planes = functional.pad(frame, (0, 0, 0, 0, 280, 280)).permute(0, 3, 1, 2).float()
        small = functional.interpolate(planes, (224, 224), mode="bilinear")
        return net((small / 255 - torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)) / 0.226)

    return Wrapped(classify, net), (torch.randint(0, 256, (1, 720, 1280, 3), dtype=torch.uint8),)


def log_mel() -> Example:
    window, bank = torch.hann_window(400), torch.rand(80, 201)

    def features(wave: Tensor) -> Tensor:
        spectrum = torch.view_as_real(torch.stft(wave, 400, 160, window=window, return_complex=True))
        levels = (bank @ spectrum.square().sum(-1)).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4

    return Wrapped(features), (torch.randn(1, 160_000),)


def whisper_step() -> Example:
    width, heads, layers = 384, 6, 4

    def linears(count: int) -> nn.ModuleList:
        return nn.ModuleList(nn.Linear(width, width) for _ in range(count))

    projections = [linears(6) for _ in range(layers)]
    mlps = [nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)) for _ in range(layers)]
    norm, embedding = nn.LayerNorm(width), nn.Embedding(51865, width)

    def split(x: Tensor) -> Tensor:
        return x.view(1, 1, heads, -1).transpose(1, 2)

    def attend(x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(split(x), keys, values).reshape(1, 1, width)

    def step(token: Tensor, *caches: Tensor) -> tuple[Tensor, ...]:
        x, presents = embedding(token), []
        for layer, (query, key, value, out, cross_query, cross_out) in enumerate(projections):
            past_keys, past_values, heard_keys, heard_values = caches[4 * layer : 4 * layer + 4]
            y = norm(x)
            presents += [torch.cat([past_keys, split(key(y))], 2), torch.cat([past_values, split(value(y))], 2)]
            x = x + out(attend(query(y), *presents[-2:]))
            x = x + cross_out(attend(cross_query(norm(x)), heard_keys, heard_values))
            x = x + mlps[layer](norm(x))
        return norm(x) @ embedding.weight.T, *presents

    caches = [torch.randn(1, heads, length, 64) for _ in range(layers) for length in (50, 50, 1500, 1500)]
    return Wrapped(step, *projections, *mlps, norm, embedding), (*tokens(1), *caches)


def convolved(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


def unet() -> Example:
    widths = (16, 32, 64, 128)
    downs = [nn.Sequential(convolved(a, b), convolved(b, b)) for a, b in zip((1, *widths), widths, strict=False)]
    lifts = [nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[:-1]]
    ups = [convolved(2 * width, width) for width in widths[:-1]]
    head = nn.Conv2d(widths[0], 2, 1)

    def segment(x: Tensor) -> Any:
        skips = [downs[0](x)]
        for down in downs[1:]:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for lift, up in zip(lifts[::-1], ups[::-1], strict=True):
            x = up(torch.cat([lift(x), skips.pop()], 1))
        return head(x).softmax(1)

    return Wrapped(segment, *downs, *lifts, *ups, head), image(256, 256, 1)


def super_resolution() -> Example:
    layers = [nn.Conv2d(1, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()]
    return nn.Sequential(*layers, nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3)), image(224, 224, 1)


def style_transfer() -> Example:
    def layer(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, side, stride, side // 2, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    down = [layer(3, 16, 9), layer(16, 32, 3, 2), layer(32, 64, 3, 2), *(layer(64, 64, 3) for _ in range(6))]
    up = [nn.Upsample(scale_factor=2), layer(64, 32, 3), nn.Upsample(scale_factor=2), layer(32, 16, 3)]
    return nn.Sequential(*down, *up, layer(16, 3, 9)), image(224, 224)


def convnext() -> Example:
    return timm.create_model("convnext_atto"), image(224, 224)


def swin() -> Example:
    return timm.create_model("swin_tiny_patch4_window7_224", depths=(2, 2, 2, 2)), image(224, 224)


def efficientnet() -> Example:
    return torchvision.models.efficientnet_b0(), image(224, 224)


def densenet() -> Example:
    return torchvision.models.DenseNet(block_config=(4, 6, 8, 6)), image(224, 224)


def shufflenet() -> Example:
    return torchvision.models.shufflenet_v2_x1_0(), image(224, 224)


def video() -> Example:
    return torchvision.models.video.mc3_18(), (torch.randn(1, 3, 4, 112, 112),)


def text_reader() -> Example:
    stages = [nn.Sequential(convolved(a, b), nn.MaxPool2d((2, 2))) for a, b in ((1, 32), (32, 64))]
    features = nn.Sequential(*stages, convolved(64, 128), nn.MaxPool2d((8, 1)))
    lstm, head = nn.LSTM(128, 96, num_layers=2, bidirectional=True), nn.Linear(192, 97)

    def read(line: Tensor) -> Any:
        return head(lstm(features(line).squeeze(2).permute(2, 0, 1))[0]).log_softmax(-1)

    return Wrapped(read, features, lstm, head), image(32, 320, 1)


def denoiser() -> Example:
    dense, gru, head = nn.Linear(42, 24), nn.GRU(24, 48, num_layers=3), nn.Linear(48, 22)
    return Wrapped(lambda x: head(gru(dense(x).tanh())[0]).sigmoid(), dense, gru, head), (torch.randn(100, 1, 42),)


def wav2vec2() -> Example:
    net = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(num_hidden_layers=2))
    return Wrapped(lambda wave: net(wave).logits, net), (torch.randn(1, 32_000),)


def llama() -> Example:
    sizes = {"hidden_size": 512, "intermediate_size": 1408, "num_attention_heads": 8, "num_key_value_heads": 2}
    net = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=4096, num_hidden_layers=4, **sizes))
    return Wrapped(lambda ids: net(ids, use_cache=False).logits, net), tokens(128)


def optical_flow() -> Example:
    encoder = nn.Sequential(convolved(3, 16), nn.AvgPool2d(2), convolved(16, 32), nn.AvgPool2d(2))
    refine = nn.Sequential(convolved(32 + 25, 32), nn.Conv2d(32, 2, 3, padding=1))
    places = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, 64, 96], align_corners=False)

    def estimate(before: Tensor, after: Tensor) -> Tensor:
        a, b = encoder(before), encoder(after)
        flow = torch.zeros(1, 2, 64, 96)
        for _ in range(3):
            warped = functional.grid_sample(b, places + flow.permute(0, 2, 3, 1) / 50, align_corners=False)
            padded = functional.pad(warped, (2, 2, 2, 2))
            costs = [(a * padded[..., y : y + 64, x : x + 96]).mean(1, True) for y in range(5) for x in range(5)]
            flow = flow + refine(torch.cat([a, *costs], 1))
        return functional.interpolate(flow, scale_factor=4, mode="bilinear")

    return Wrapped(estimate, encoder, refine), image(256, 384) + image(256, 384)


def point_cloud() -> Example:
    edges = nn.Sequential(nn.Linear(6, 64), nn.LeakyReLU(0.2), nn.Linear(64, 64))
    head = nn.Sequential(nn.Linear(64, 512), nn.ReLU())

    def describe(points: Tensor) -> Any:
        lengths = points.square().sum(1, keepdim=True)
        nearest = (2 * points @ points.T - lengths - lengths.T).topk(16).indices
        centres = points[:, None].expand(-1, 16, -1)
        return head(edges(torch.cat([points[nearest] - centres, centres], 2)).amax(1)).amax(0)

    return Wrapped(describe, edges, head), (torch.randn(1024, 3),)


def recommender() -> Example:
    tables = [nn.Embedding(10_000, 32) for _ in range(12)]
    bottom = nn.Sequential(nn.Linear(13, 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU())
    top = nn.Sequential(nn.Linear(32 + 78, 256), nn.ReLU(), nn.Linear(256, 1), nn.Sigmoid())
    rows, columns = torch.tril_indices(13, 13, -1)

    def score(numbers: Tensor, ids: Tensor) -> Any:
        dense = bottom(numbers)
        features = torch.stack([dense, *(table(ids[:, i]).mean(1) for i, table in enumerate(tables))], 1)
        return top(torch.cat([dense, (features @ features.transpose(1, 2))[:, rows, columns]], 1))

    return Wrapped(score, *tables, bottom, top), (torch.randn(256, 13), torch.randint(0, 10_000, (256, 12, 4)))


def export(name: str, path: Path, inputs_path: Path) -> None:
    torch.manual_seed(0)
    model, inputs = globals()[name]()
    # With the initial statistics, activations fade to nothing within a few blocks. Take them from a run instead.
    for module in model.eval().modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train().momentum = 1.0
    with torch.no_grad():
        model(*(torch.cat([x, x.flip(-1) / 2]) for x in inputs) if name == "deeplab" else inputs)
    names = [f"x{index}" for index in range(len(inputs))]
    torch.onnx.export(model.eval(), inputs, path, input_names=names, external_data=False, verbose=False)
    np.savez(inputs_path, allow_pickle=False, **{name: x.numpy() for name, x in zip(names, inputs, strict=True)})
