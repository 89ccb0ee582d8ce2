"""Checks the exported settings of other caches.

It measures whether GPTCache decides as its export predicts. With --python, it also checks that LiteLLM and RedisVL
accept their files.
"""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from gptcache import Cache
from gptcache.adapter import api

from common import header, parser, row, rows_of, share
from workbench import export_to
from workbench.config.models import EmbedderRef
from workbench.models.embedder import load, pinned
from workbench.tuning.labels import read_labels
from workbench.tuning.other_caches.similarity import make_simulator

# This script runs in the other environment. It connects to nothing, so it needs no Redis with a search index.
LOAD_SETTINGS_SCRIPT = """import inspect, os, yaml
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
from litellm.caching.caching import Cache
from litellm.types.router import Deployment
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.utils.vectorize import CustomVectorizer, HFTextVectorizer
lite, redis = (yaml.safe_load(open(f"{name}.yaml")) for name in ("litellm", "redisvl"))
params = lite["litellm_settings"]["cache_params"]
inspect.signature(Cache).parameters.keys() >= params.keys() or exit("unknown parameter")
cache = Cache(**params, host="127.0.0.1", port="9", password="none").cache
print("LiteLLM:", type(cache).__name__, cache.similarity_threshold, cache.embedding_model)
print(Deployment(**lite["model_list"][0]).model_name)
inspect.signature(HFTextVectorizer.__init__).parameters.keys() >= set(redis["vectorizer"]) or exit("unknown parameter")
cache = SemanticCache(vectorizer=CustomVectorizer(lambda text: [0.0] * 384), create_index=False, **redis["cache"])
print("RedisVL:", cache.distance_threshold, cache.ttl)"""


def compare_with_gptcache(train: Path, test: Path) -> None:
    """Export on one log, replay another through the real GPTCache, and compare its hits with the predicted ones."""
    export = export_to("gptcache", train)
    embedder: Any = load(pinned(EmbedderRef(model=export.embedder)))
    simulate = make_simulator(read_labels(test), lambda texts: embedder.model.encode(texts, normalize_embeddings=True))
    gptcache = Cache()
    api.init_similar_cache_from_config(str(export.file), gptcache)
    hits = []
    wrong = 0
    for request in rows_of(test):
        group = api.get(request["text"], cache_obj=gptcache)
        hits.append(group is not None)
        if group is None:
            api.put(request["text"], request["group"], cache_obj=gptcache)
        elif group != request["group"]:
            wrong += 1
    gptcache.data_manager.close = lambda: None  # It would write to the deleted folder at exit.
    print(export.expectation)
    header("decided as predicted", "right hits there", "wrong there")
    as_predicted = int((simulate(export.point.threshold).hit == hits).sum())
    row(share(as_predicted, len(hits)), share(sum(hits) - wrong, len(hits)), share(wrong, sum(hits)))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--python", help="the interpreter of an environment that has litellm and redisvl")
    arguments = options.parse_args()
    train = arguments.data.resolve() / "logs/banking77_train.jsonl"
    test = arguments.data.resolve() / "logs/banking77_test.jsonl"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        compare_with_gptcache(train, test)
        if arguments.python:
            for product in ("litellm", "redisvl"):
                export_to(product, train)
            subprocess.run([Path(arguments.python), "-c", LOAD_SETTINGS_SCRIPT], check=True)


if __name__ == "__main__":
    main()
