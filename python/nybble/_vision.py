import functools
from collections.abc import Sequence
from typing import Any, Unpack, overload

from nybble import _native
from nybble._arrays import Array
from nybble._images import ImageLike, pictures_of
from nybble._language import Pooling, embed_texts
from nybble._options import ImageOptions
from nybble._source import Source
from nybble._tasks import KeptTasks, Label, LoadedModel, labels_of


class VisionModel(LoadedModel):
    """A model that classifies or embeds images. A list of them is decoded in parallel, and gives a list.

    An image is a path, a file's bytes, a Frame, an RGB array or a Pillow image. Any number of threads may use it at
    once. It pickles as its source and options.
    """

    def __setstate__(self, source: Source) -> None:
        super().__setstate__(source)
        self._classifiers = KeptTasks(functools.partial(_native.ImageClassifier.of, self._model))
        self._image_embedders = KeptTasks(functools.partial(_native.ImageEmbedder.of, self._model))
        self._text_embedders = KeptTasks(functools.partial(_native.Embedder.of, self._model))

    @overload
    def classify(
        self,
        images: list[Any] | tuple[Any, ...],
        *,
        top: int | None = None,
        labels: Sequence[str] | None = None,
        hypothesis: str | None = None,
        **options: Unpack[ImageOptions],
    ) -> list[list[Label]]: ...
    @overload
    def classify(
        self,
        images: ImageLike,
        *,
        top: int | None = None,
        labels: Sequence[str] | None = None,
        hypothesis: str | None = None,
        **options: Unpack[ImageOptions],
    ) -> list[Label]: ...
    def classify(
        self,
        images: ImageLike | Sequence[ImageLike],
        *,
        top: int | None = None,
        labels: Sequence[str] | None = None,
        hypothesis: str | None = None,
        **options: Unpack[ImageOptions],
    ) -> list[Label] | list[list[Label]]:
        """Gives the `top` labels, best first.

        CLIP and SigLIP choose among `labels`, and for others those name the classes.
        """
        pictures, is_list = pictures_of(images)
        classifier = self._classifiers.with_options({"top": top, "label": labels, "hypothesis": hypothesis, **options})
        results = labels_of(classifier.classify(pictures))
        return results if is_list else results[0]

    def embed(
        self,
        images: ImageLike | Sequence[ImageLike],
        *,
        pooling: Pooling | None = None,
        normalize: bool | None = None,
        **options: Unpack[ImageOptions],
    ) -> Array:
        """Gives float32 [images, dimensions], or one vector for one image."""
        pictures, is_list = pictures_of(images)
        vectors = self._image_embedders.with_options({"pooling": pooling, "normalize": normalize, **options}).embed(
            pictures
        )
        return vectors if is_list else vectors.reshape(-1)

    def embed_texts(self, texts: str | Sequence[str], *, normalize: bool | None = None) -> Array:
        """The same with the text tower of CLIP or SigLIP, whose vectors compare with the images'."""
        return embed_texts(self._text_embedders, {"normalize": normalize}, texts)
