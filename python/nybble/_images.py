"""Brings camera frames and image files to the form that the native module takes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, Unpack, get_args

import numpy as np

from nybble import _checks, _native
from nybble._arrays import Array
from nybble._options import ImageOptions, StrPath

PixelFormat: TypeAlias = Literal["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "nv21", "i420"]
YuvColors: TypeAlias = Literal["bt601", "bt709", "jpeg"]

_PIXEL_BYTES = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1}


def _plane(pixels: Any, samples: int) -> Array:
    """As [rows, columns, samples]. It is copied only if a row is not dense."""
    array = np.asarray(pixels)
    if array.dtype != np.uint8:
        raise TypeError(f"a frame holds {array.dtype}. Give uint8 pixels.")
    if array.ndim == 2 and (samples == 1 or (samples == 2 and array.shape[1] % 2 == 0)):
        array = array.reshape(len(array), array.shape[1] // samples, samples)
    if array.ndim != 3 or array.shape[2] != samples or array.size == 0:
        raise ValueError(f"a frame's plane has the shape {array.shape}. Its format takes [height, width, {samples}].")
    has_dense_rows = array[0].flags.c_contiguous and array.strides[0] >= array[0].size
    return array if has_dense_rows else np.array(array, order="C")


def _yuv_planes(pixels: Any, format: str) -> list[Array]:
    if not isinstance(pixels, tuple | list):
        whole = _plane(pixels, 1)[:, :, 0]
        height, width = len(whole) // 3 * 2, whole.shape[1]
        if len(whole) % 3 or width % 2:
            raise ValueError(
                f"{format} has the shape {whole.shape}. Give [height * 3 / 2, width], with both even, or its planes."
            )
        chroma = whole[height:]
        pixels = [whole[:height], *(chroma.reshape(2, height // 2, width // 2) if format == "i420" else [chroma])]
    if len(pixels) != (3 if format == "i420" else 2):
        raise ValueError(f"{format} has {3 if format == 'i420' else 2} planes, but {len(pixels)} were given.")
    planes = [_plane(pixels[0], 1), *(_plane(plane, 1 if format == "i420" else 2) for plane in pixels[1:])]
    halved = tuple((size + 1) // 2 for size in planes[0].shape[:2])
    if any(plane.shape[:2] != halved for plane in planes[1:]):
        raise ValueError(f"a frame's chroma must have {halved[0]} rows of {halved[1]} samples. Correct its planes.")
    return planes


class Frame:
    """uint8 pixels for a session's input, which are converted, resized and normalised on their way in.

    They are [height, width, channels], or [height, width] if grey. YUV is [height * 3 / 2, width], as OpenCV has it, or
    a tuple of its planes. They are not copied, and their rows may have any stride.
    """

    def __init__(
        self, pixels: Any, format: PixelFormat = "rgb", *, colors: YuvColors = "bt601", **options: Unpack[ImageOptions]
    ) -> None:
        format = "grey" if str(format) == "gray" else format
        for name, word, words in (("format", format, get_args(PixelFormat)), ("colors", colors, get_args(YuvColors))):
            if word not in words:
                raise ValueError(f"{name} is {word!r}. Give one of {', '.join(words)}.")
        planes = [_plane(pixels, _PIXEL_BYTES[format])] if format in _PIXEL_BYTES else _yuv_planes(pixels, format)
        spare = [0] * (3 - len(planes))
        self.height: int = planes[0].shape[0]
        self.width: int = planes[0].shape[1]
        self._options = options
        self._picture = _native.Picture.of_frame(
            get_args(PixelFormat).index(format),
            get_args(YuvColors).index(colors),
            self.width,
            self.height,
            [plane.__array_interface__["data"][0] for plane in planes] + spare,
            [max(plane.strides[0], plane[0].size) for plane in planes] + spare,
            planes,
        )

    @classmethod
    def open(cls, file: StrPath | bytes, **options: Unpack[ImageOptions]) -> "Frame":
        """Decodes a JPEG, PNG or WebP, or its bytes. It is resized as `nybble run` would, with antialiasing."""
        options.setdefault("antialias", True)
        return cls(picture_of(file).pixels(), **options)

    def rgb(self) -> Array:
        """A copy of its pixels, as [height, width, 3]."""
        return self._picture.pixels()


# Also Pillow's images.
ImageLike: TypeAlias = StrPath | bytes | Frame | Array


def picture_of(image: object) -> _native.Picture:
    if isinstance(image, str | os.PathLike):
        return _native.Picture.of_path(_checks.path(image, "an image"))
    if isinstance(image, bytes | bytearray | memoryview):
        return _native.Picture.of_bytes(bytes(image))
    if hasattr(image, "convert"):
        image = np.asarray(image.convert("RGB"))
    if isinstance(image, np.ndarray):
        image = Frame(image, "grey" if image.ndim == 2 else "rgba" if image.shape[-1:] == (4,) else "rgb")
    if not isinstance(image, Frame):
        raise _checks.wrong_type(image, "an image", "a path, a file's bytes, a Frame, an RGB array or a Pillow image")
    return image._picture


def pictures_of(images: ImageLike | Sequence[ImageLike]) -> tuple[list[_native.Picture], bool]:
    """Also gives whether they came as a list."""
    if isinstance(images, list | tuple) or (isinstance(images, np.ndarray) and images.ndim == 4):
        return [picture_of(image) for image in images], True
    return [picture_of(images)], False


@dataclass(frozen=True)
class PreparedImage:
    """A model's input. A point (x, y) of the frame is at (left + x * scale_x, top + y * scale_y) in it."""

    array: Array
    left: float
    top: float
    scale_x: float
    scale_y: float
