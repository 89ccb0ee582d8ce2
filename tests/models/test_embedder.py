import os

import numpy as np
import pytest
from huggingface_hub import constants

from helpers import python, rows_of
from workbench._core.vectors import cosines
from workbench.config.cache import CacheSettings
from workbench.config.models import MULTILINGUAL, EmbedderRef
from workbench.models.embedder import Embedders, load


def test_a_text_has_one_vector_alone_or_in_a_batch():
    texts = [row["text"] for row in rows_of("support_log.csv")[:200]]
    embedders = Embedders(CacheSettings().embedders)
    assert np.array_equal(embedders.many(texts), [embedders.one(text) for text in texts])


@pytest.mark.parametrize(
    ("text", "original"),
    [("How do I return a gift?", "sentence-transformers/all-MiniLM-L6-v2"), ("怎么申请退款", MULTILINGUAL["model"])],
)
def test_the_quantised_model_stays_close_to_its_original(text, original):
    exact = load(EmbedderRef(model=original)).embed([text])
    assert 0.97 < cosines(exact, Embedders(CacheSettings().embedders).one(text))[0] < 1


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    places = {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    # Without these it would stay quiet by itself.
    usual = {name: value for name, value in os.environ.items() if name not in ("ORT_DISABLE_TELEMETRY", "CI")}
    python(
        "import sys, workbench; workbench.SemanticCache(sys.argv[1]).put('q', 'a')", tmp_path / "c", env=usual | places
    )
    assert [found.name for found in tmp_path.iterdir()] == ["c"]
