"""Runs ONNX, GGUF and Hugging Face models with 2- to 8-bit weights.

`InferenceSession` has ONNX Runtime's methods, `LanguageModel` is for text, `VisionModel` for images and `SpeechModel`
for speech. `Server` serves models over HTTP, `quantize` saves a smaller model, and `nybble.ops` holds the kernels
alone.
Notices go to the logger named "nybble".
"""

import os
import threading

from nybble import _native, ops
from nybble._generation import Generation, Logprobs, ToolCall
from nybble._images import Frame, PreparedImage
from nybble._language import LanguageModel, TokenSequence
from nybble._native import Cancelled, Error
from nybble._options import GenerateOptions, ModelOptions
from nybble._providers import get_all_providers, get_available_providers, get_device
from nybble._quantize import QuantizeResult, quantize
from nybble._server import Server
from nybble._session import InferenceSession, ModelMetadata, NodeArg
from nybble._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    set_default_logger_severity,
)
from nybble._speech import Segment, SpeechModel, Transcript
from nybble._tasks import Label
from nybble._tokenizer import ChatPrompt, Tokenizer
from nybble._vision import VisionModel

__version__: str = _native.version

__all__ = [
    "Cancelled",
    "ChatPrompt",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Frame",
    "GenerateOptions",
    "Generation",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Label",
    "LanguageModel",
    "Logprobs",
    "ModelMetadata",
    "ModelOptions",
    "NodeArg",
    "PreparedImage",
    "QuantizeResult",
    "RunOptions",
    "Segment",
    "Server",
    "SessionOptions",
    "SpeechModel",
    "TokenSequence",
    "Tokenizer",
    "ToolCall",
    "Transcript",
    "VisionModel",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "ops",
    "quantize",
    "set_default_logger_severity",
]

# Only the main thread handles signals. In the child of a fork, it is the thread that forked.
_native.set_main_thread(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=lambda: _native.set_main_thread(threading.get_ident()))
