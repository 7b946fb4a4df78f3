import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from nybble import _checks, _native, _providers
from nybble._arrays import Array, NativeArray, TensorLike, readable, to_numpy, writable
from nybble._images import Frame, PreparedImage
from nybble._options import ModelOptions, StrPath
from nybble._pool import Pool
from nybble._providers import ProviderOptions, Providers
from nybble._session_options import RunOptions, SessionOptions
from nybble._source import Bytes, Source
from nybble._tasks import KeptTasks

_ONNX_TYPES = {"float32": "float", "float64": "double"}
_ERROR_SEVERITY = 3
# Keywords of ONNX Runtime's constructor that concern only its own internals.
_IGNORED_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")


@dataclass(frozen=True)
class NodeArg:
    """An input or output. `type` is like "tensor(float)", and a size that is not fixed is its name, or else None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says about itself. For other kinds of model, the texts are empty."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(name: str, dtype: str, shape: list[int], dimension_names: list[str]) -> NodeArg:
    sizes = [size if size >= 0 else label or None for size, label in zip(shape, dimension_names, strict=True)]
    return NodeArg(name, f"tensor({_ONNX_TYPES.get(dtype, dtype)})", sizes)


def _stop_flag(run_options: RunOptions | None) -> _native.StopFlag | None:
    return None if run_options is None else _checks.instance(run_options, RunOptions, "run_options")._stop


class InferenceSession:
    """A loaded model, with the methods of ONNX Runtime's InferenceSession.

    Any number of threads may run it at once. It pickles as its source and options, so a copy loads the model again.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | Bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        *,
        files: Mapping[str, Bytes] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        """Loads an ONNX, GGUF or .nyb file or its bytes, a Hugging Face folder, or "hf:owner/name[@revision][:file]".

        `files` holds what would lie beside a model that is given as bytes, such as its external data. `options`, such
        as bits=4, win over `sess_options` and `providers`.
        """
        self._session_options = sess_options or SessionOptions()
        if not hasattr(self._session_options, "intra_op_num_threads"):
            raise _checks.wrong_type(sess_options, "sess_options", "a SessionOptions")
        merged = _providers.options_for(providers, provider_options)
        merged["threads"] = max(self._session_options.intra_op_num_threads, 0)
        merged |= {key: value for key, value in options.items() if key not in _IGNORED_KEYWORDS and value is not None}
        is_quiet = self._session_options.log_severity_level >= _ERROR_SEVERITY
        self._open(Source.of(path_or_bytes, files, merged, bare_hub_names=False, is_quiet=is_quiet))

    def _open(self, source: Source) -> None:
        model = source.load()
        self._source, self._model, self._sessions = source, model, Pool(model.session)
        ports = model.inputs() + model.optional_inputs()
        self._input_types = {name: dtype for name, dtype, *_ in ports if dtype != "bfloat16"}
        self._preprocessors = {
            name: KeptTasks(functools.partial(_native.Preprocessor.of, model, name)) for name, *_ in model.inputs()
        }
        self._output_places = {name: place for place, (name, *_) in enumerate(model.outputs())}

    def __getstate__(self) -> tuple[Source, SessionOptions]:
        return self._source, self._session_options

    def __setstate__(self, state: tuple[Source, SessionOptions]) -> None:
        source, self._session_options = state
        self._open(source)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, TensorLike | Frame],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Gives the named outputs, or all of them for None, as NumPy arrays that belong to the caller.

        An input is a list, a Frame, or an array of the input's type from NumPy or any library with DLPack.
        """
        names = () if output_names is None else _checks.items(output_names, "output_names", "a list of names, or None")
        places = [self._place_of(name) for name in names]
        inputs = self._borrowed(input_feed)
        sessions = self._sessions
        session = sessions.take()
        try:
            outputs = session.run(inputs, _stop_flag(run_options))
        finally:
            sessions.give_back(session)
        return [to_numpy(outputs[place]) for place in places or range(len(outputs))]

    def run_into(
        self,
        outputs: Mapping[str, TensorLike],
        input_feed: Mapping[str, TensorLike | Frame],
        run_options: RunOptions | None = None,
    ) -> None:
        """Fills the caller's arrays, which must be dense and have the outputs' types and shapes."""
        targets = {name: writable(value, f"the output '{name}'") for name, value in _checks.named(outputs, "outputs")}
        inputs = self._borrowed(input_feed)
        sessions = self._sessions
        session = sessions.take()
        try:
            session.run_into(inputs, targets, _stop_flag(run_options))
        finally:
            sessions.give_back(session)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, TensorLike | Frame],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, error)`. `error` is "" on success."""

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, input_feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error) or repr(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work).start()

    def prepare(self, frame: Frame, name: str | None = None) -> PreparedImage:
        """What `run` makes of a frame for the input of this name, or the first, and where the frame lies in that."""
        if not isinstance(frame, Frame):
            raise _checks.wrong_type(frame, "frame", "a Frame")
        array, placement = self._prepared(name or next(iter(self._preprocessors), ""), frame)
        return PreparedImage(to_numpy(array), *placement)

    def _prepared(self, name: str, frame: Frame) -> tuple[NativeArray, tuple[float, float, float, float]]:
        if name not in self._preprocessors:
            raise _native.Error(f"there is no input {name!r}. The inputs are {list(self._preprocessors)}.")
        return self._preprocessors[name].with_options(frame._options).prepare(frame._picture)

    def _place_of(self, name: str) -> int:
        if name not in self._output_places:
            raise _native.Error(f"there is no output {name!r}. Ask for some of {list(self._output_places)}.")
        return self._output_places[name]

    def _borrowed(self, feed: Mapping[str, TensorLike | Frame]) -> dict[str, NativeArray]:
        types = self._input_types
        return {
            name: self._prepared(name, value)[0]
            if isinstance(value, Frame)
            else readable(value, f"the input '{name}'", types.get(name))
            for name, value in _checks.named(feed, "input_feed")
        }

    def get_inputs(self) -> list[NodeArg]:
        """The inputs to give. A run may leave out an encoder's mask and token types, which are among them."""
        return [_node_arg(*port) for port in self._model.inputs() + self._optional_inputs(is_usual=True)]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The other inputs, which have a default."""
        return [_node_arg(*port) for port in self._optional_inputs(is_usual=False)]

    def _optional_inputs(self, *, is_usual: bool) -> "list[_native._Port]":
        """Those with named axes depend on the text, and an ONNX export of the model would require them."""
        return [port for port in self._model.optional_inputs() if any(port[3]) == is_usual]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order that `run` gives them."""
        return [_node_arg(*port) for port in self._model.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        """The producer, the descriptions and the custom properties of an ONNX file."""
        return ModelMetadata(*self._model.metadata())

    def get_session_options(self) -> SessionOptions:
        """The options that the session was given."""
        return self._session_options

    def get_providers(self) -> list[str]:
        """The provider that the model runs on, and then the CPU's if that is another."""
        return _providers.providers_of(self._source.options.get("backend"))

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """For each provider in use, the device that was asked for, if any was."""
        device = self._source.options.get("device")
        chosen = {} if device is None else {"device_id": str(device)}
        return {name: {} if name == _providers.CPU else chosen for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[ProviderOptions] | None = None
    ) -> None:
        """Loads the model again, on the first of these providers that is available."""
        options = {**self._source.options, "backend": None, "device": None}
        options |= _providers.options_for(providers, provider_options)
        self._open(dataclasses.replace(self._source, options=options))

    def disable_fallback(self) -> None:
        """Changes nothing, since a run that fails is never tried on another provider."""

    @property
    def weight_bytes(self) -> int:
        """The size of every weight and constant, quantised or not."""
        return self._model.weight_bytes()

    def peak_bytes(self, input_shapes: Mapping[str, Sequence[int]] | None = None) -> int:
        """The memory that the weights and one run take at these shapes. Sizes that are left open get typical values."""
        shapes = _checks.named(input_shapes or {}, "input_shapes")
        return self._model.peak_bytes(
            {name: _checks.integers(shape, f"input_shapes[{name!r}]") for name, shape in shapes}
        )
