"""Whether GPTCache decides as its export predicts; and, in their own environment, whether LiteLLM and RedisVL take
theirs."""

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
from workbench.tuning.other_caches.similarity import decider_of

# Neither connects to anything: no Redis that has their kind of index is needed.
OTHERS = """import inspect, os, yaml
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
from litellm.caching.caching import Cache
from litellm.types.router import Deployment
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.utils.vectorize import CustomVectorizer, HFTextVectorizer
lite, redis = (yaml.safe_load(open(f"{name}.yaml")) for name in ("litellm", "redisvl"))
params = lite["litellm_settings"]["cache_params"]
inspect.signature(Cache).parameters.keys() >= params.keys() or exit("unknown parameter")
made = Cache(**params, host="127.0.0.1", port="9", password="none").cache
print("LiteLLM:", type(made).__name__, made.similarity_threshold, made.embedding_model)
print(Deployment(**lite["model_list"][0]).model_name)
inspect.signature(HFTextVectorizer.__init__).parameters.keys() >= set(redis["vectorizer"]) or exit("unknown parameter")
made = SemanticCache(vectorizer=CustomVectorizer(lambda text: [0.0] * 384), create_index=False, **redis["cache"])
print("RedisVL:", made.distance_threshold, made.ttl)"""


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--python", help="the interpreter of an environment that has litellm and redisvl")
    given = options.parse_args()
    train, test = (given.data.resolve() / f"logs/banking77_{part}.jsonl" for part in ("train", "test"))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        made, peer, hits, wrong = export_to("gptcache", train), Cache(), [], 0
        model: Any = load(pinned(EmbedderRef(model=made.embedder)))
        predicted = decider_of(read_labels(test), lambda texts: model.model.encode(texts, normalize_embeddings=True))
        api.init_similar_cache_from_config(str(made.file), peer)
        for line in rows_of(test):
            group = api.get(line["text"], cache_obj=peer)
            hits.append(group is not None)
            wrong += group not in (None, line["group"])
            if group is None:
                api.put(line["text"], line["group"], cache_obj=peer)
        peer.data_manager.close = lambda: None  # it would write to the deleted folder at exit
        print(made.expectation)
        header("decided as predicted", "right hits there", "wrong there")
        alike = int((predicted(made.point.threshold).hit == hits).sum())
        row(share(alike, len(hits)), share(sum(hits) - wrong, len(hits)), share(wrong, sum(hits)))
        if given.python:
            for product in ("litellm", "redisvl"):
                export_to(product, train)
            subprocess.run([Path(given.python), "-c", OTHERS], check=True)


if __name__ == "__main__":
    main()
