"""One embedder for both languages, or one for each: quality and time of the two candidates."""

from time import perf_counter

import numpy as np
from sklearn.metrics import roc_auc_score

from common import header, parser, row, rows_of
from workbench.config.models import ENGLISH, MULTILINGUAL, EmbedderRef
from workbench.models.embedder import load


def main() -> None:
    data = parser(__doc__).parse_args().data
    log, pairs = rows_of(data / "logs/banking77_train.jsonl")[:3000], rows_of(data / "pairs/lcqmc.jsonl")[::2]
    groups = np.array([request["group"] for request in log])
    header("embedder", "English: nearest question has the same intent", "Chinese: AUC", "ms an English question")
    for ref in (ENGLISH, MULTILINGUAL):
        embed, started = load(EmbedderRef(**ref)).embed, perf_counter()
        vectors = embed([request["text"] for request in log]).astype(np.float32)
        took = (perf_counter() - started) / len(log) * 1000
        nearest = (vectors @ vectors.T - 2 * np.eye(len(log))).argmax(axis=1)
        a, b = (embed([pair[side] for pair in pairs]).astype(np.float32) for side in "ab")
        auc = roc_auc_score([pair["same"] for pair in pairs], (a * b).sum(axis=1))
        row(ref["model"].split("/")[1], f"{(groups[nearest] == groups).mean():.1%}", f"{auc:.2f}", f"{took:.2f}")


if __name__ == "__main__":
    main()
