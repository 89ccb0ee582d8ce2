"""`export_to`, which tunes a threshold for another cache and writes that cache's settings file."""

import io
import os
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ruamel.yaml import YAML

from workbench._core.outputs import check_output, write_output
from workbench._core.progress import announce
from workbench.config.base import validated
from workbench.config.loading import SUFFIXES, config_of
from workbench.config.models import ORIGINAL_MODELS, EmbedderRef
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.models.embedder import load, pinned
from workbench.text.normalize import language_of
from workbench.tuning.bound import check_bound
from workbench.tuning.labels import read_labels
from workbench.tuning.other_caches.formats import FORMATS
from workbench.tuning.other_caches.similarity import EmbedFunction, make_simulator, sweep_thresholds
from workbench.tuning.pollution import lookalikes
from workbench.tuning.replay import OperatingPoint

_SIGNATURE = "# Written by semcache-workbench"
_COMMENT_WIDTH = 110


@dataclass(frozen=True, repr=False)
class ProductExport:
    """The result of `export_to`.

    Attributes:
        product: The other cache.
        file: The settings file that was written.
        embedder: The embedding model that the file names.
        point: The threshold as a cosine similarity, with the hits and wrong hits to expect in that product.
        lookalikes: How many look-alike questions would get a wrong hit, and how many were tried.
        max_wrong: The bound on the share of hits that are wrong.
    """

    product: str
    file: Path
    embedder: str
    point: OperatingPoint
    lookalikes: tuple[int, int]
    max_wrong: float

    @property
    def expectation(self) -> str:
        """What to expect from the other cache, in sentences."""
        text = (
            f"{self.product} decides by similarity alone. With {self.embedder} at a cosine similarity of "
            f"{self.point.threshold:g}, and on traffic like the labels, {self.point}. Wrong hits are under "
            f"{self.max_wrong:.0%} with 95% confidence."
        )
        hits, tried = self.lookalikes
        if tried:
            text += (
                f" Of {tried:,} look-alike questions with another number, name, direction or sense, "
                f"{hits:,} would get a wrong hit there."
            )
        return text

    def __repr__(self) -> str:
        return f"Wrote {self.file}. {self.expectation}"


def export_to(
    product: str,
    labels: Any,
    file: str | os.PathLike[str] | None = None,
    *,
    config: Config | str | os.PathLike[str] | None = None,
    max_wrong: float = 0.05,
    columns: Mapping[str, str] | str | None = None,
    trust_code: bool = False,
) -> ProductExport:
    """Write the settings file of another semantic cache, with a similarity threshold that is tuned on the labels.

    Args:
        product: "litellm", "redisvl" or "gptcache".
        labels: A path, a DataFrame or rows, as for `tune`: pairs (a, b, same) or a log (text, group).
        file: The YAML file to write. The default is PRODUCT.yaml.
        config: Our settings or their file. They give the embedder, the capacity, the ttl and the system prompt.
        max_wrong: The bound on the share of hits that are wrong.
        columns: The names of the labels' columns, if they are not recognised.
        trust_code: Whether the file `config` may name code.

    Returns:
        The file that was written, and the hits and wrong hits to expect.

    Raises:
        InputError: An argument is invalid, or no threshold is shown to meet `max_wrong`. Nothing is written then.
    """
    if product not in FORMATS:
        raise InputError(f"there is no export for {product!r}: choose one of {', '.join(FORMATS)}")
    product_format = FORMATS[product]
    check_bound(max_wrong)
    path = Path(file or f"{product}.yaml")
    check_output(path, SUFFIXES)
    settings = config_of(config, trust_code=trust_code)
    examples = read_labels(labels, columns)
    if not examples.labelled:
        raise InputError(f"{examples.source} has no labels, so no threshold can be shown to be safe")

    embedder = _choose_embedder(settings, examples.texts)
    announce(f"Embedding the labels with {embedder.model} …")
    prefix = settings.chat.system if product_format.embeds_system_prompt else None
    embed = _embed_function(embedder, prefix or "")
    points = sweep_thresholds(make_simulator(examples, embed), max_wrong)
    point = _best_safe_point(points, product, max_wrong)

    lookalike_counts = _count_lookalike_hits(examples.texts, embed, point.threshold)
    export = ProductExport(product, path, embedder.model, point, lookalike_counts, max_wrong)
    content = product_format.build(point.threshold, embedder.model, settings)
    _write_yaml(path, content, f"{export.expectation} {product_format.instructions}")
    return export


def _choose_embedder(settings: Config, texts: list[str]) -> EmbedderRef:
    """Return our embedder for the texts' language, in the original form that other products can load."""
    embedders = settings.cache.embedders
    all_english = all(language_of(text) == "english" for text in texts)
    ours = embedders.english if all_english else embedders.multilingual
    return validated(EmbedderRef, ORIGINAL_MODELS.get(ours.model, {"model": ours.model, "revision": ours.revision}))


def _embed_function(embedder: EmbedderRef, prefix: str) -> EmbedFunction:
    loaded: Any = load(pinned(embedder))

    def embed(texts: list[str]) -> NDArray[np.float32]:
        vectors = loaded.model.encode([prefix + text for text in texts], normalize_embeddings=True)
        return np.asarray(vectors, np.float32)

    return embed


def _best_safe_point(points: list[OperatingPoint], product: str, max_wrong: float) -> OperatingPoint:
    safe = [point for point in points if point.certified]
    if safe:
        return max(safe, key=lambda point: (point.right_rate, point.threshold))
    message = f"no threshold is shown to keep {product}'s wrong hits under {max_wrong:.0%}"
    if with_hits := [point for point in points if point.hits]:
        best = min(with_hits, key=lambda point: (point.wrong_rate, -point.hits))
        message += f"; the best, {best.threshold:g}, gives {best}"
        if best.wrong_rate <= max_wrong:
            message += ", which is too few hits to be sure"
    raise InputError(f"{message}. Nothing was written: add labels, or allow a higher max_wrong")


def _count_lookalike_hits(texts: list[str], embed: EmbedFunction, threshold: float) -> tuple[int, int]:
    """Return how many generated look-alikes of the questions would hit their original, and how many were tried."""
    try:
        generated = lookalikes(texts)
    except InputError:  # No look-alike can be made of these questions.
        return 0, 0
    _, originals, altered = zip(*generated, strict=True)
    similarities = np.sum(embed(list(originals)) * embed(list(altered)), axis=1)
    return int(np.sum(similarities >= threshold)), len(altered)


def _write_yaml(path: Path, content: dict[str, Any], note: str) -> None:
    text = io.StringIO()
    YAML().dump(content, text)
    comment = textwrap.fill(note, _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# ", break_long_words=False)
    write_output(path, f"{_SIGNATURE}.\n{comment}\n{text.getvalue()}", SUFFIXES, _SIGNATURE)
