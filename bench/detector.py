"""A detector in the shape of YOLOv8n, up to its raw boxes and class scores."""

import torch
from torch import Tensor, nn

CLASSES = 80
BOX_BINS = 64


def layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class SplitStage(nn.Module):  # type: ignore[misc]
    """Half of the channels go through the blocks, and every block's result is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, *, has_residuals: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.first = layer(inputs, outputs)
        self.blocks = nn.ModuleList(nn.Sequential(layer(half, half, 3), layer(half, half, 3)) for _ in range(depth))
        self.last = layer((2 + depth) * half, outputs)
        self.has_residuals = has_residuals

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.has_residuals else block(parts[-1]))
        result: Tensor = self.last(torch.cat(parts, 1))
        return result


class PoolPyramid(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = layer(channels, channels // 2)
        self.last = layer(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        result: Tensor = self.last(torch.cat(parts, 1))
        return result


def halving_stage(inputs: int, depth: int) -> nn.Sequential:
    return nn.Sequential(layer(inputs, 2 * inputs, 3, 2), SplitStage(2 * inputs, 2 * inputs, depth, has_residuals=True))


def head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(layer(inputs, outputs, 3), layer(outputs, outputs, 3), nn.Conv2d(outputs, outputs, 1))


def doubled(x: Tensor) -> Tensor:
    result: Tensor = nn.functional.interpolate(x, scale_factor=2)
    return result


class Detector(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.to_fine = nn.Sequential(layer(3, 16, 3, 2), halving_stage(16, 1), halving_stage(32, 2))
        self.to_middle = halving_stage(64, 2)
        self.to_coarse = nn.Sequential(halving_stage(128, 1), PoolPyramid(256))
        self.upward = nn.ModuleList([SplitStage(384, 128), SplitStage(192, 64)])
        self.halvings = nn.ModuleList([layer(64, 64, 3, 2), layer(128, 128, 3, 2)])
        self.downward = nn.ModuleList([SplitStage(192, 128), SplitStage(384, 256)])
        self.boxes = nn.ModuleList(head(channels, BOX_BINS) for channels in (64, 128, 256))
        self.scores = nn.ModuleList(head(channels, CLASSES) for channels in (64, 128, 256))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.to_fine(image)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.upward[0](torch.cat([doubled(coarse), middle], 1))
        fine = self.upward[1](torch.cat([doubled(middle), fine], 1))
        middle = self.downward[0](torch.cat([self.halvings[0](fine), middle], 1))
        coarse = self.downward[1](torch.cat([self.halvings[1](middle), coarse], 1))
        scales = zip((fine, middle, coarse), self.boxes, self.scores, strict=True)
        return torch.cat([torch.cat([boxes(x), scores(x)], 1).flatten(2) for x, boxes, scores in scales], 2)
