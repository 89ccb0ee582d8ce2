"""Search, a whole answer and the agent's own overhead, beside the same libraries put together by hand."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import bm25s
import faiss
import Stemmer
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

from common import header, parser, row, rows_of
from corpora import lay_out
from workbench import Agent, Finding, tool
from workbench.text.sentences import sentences

PACKS = Path(__file__).parents[1] / "extensions"


def timed(call: Callable[[str], object], questions: Iterable[str]) -> str:
    """The median and the slowest, after one call to warm up."""
    times = []
    for question in questions:
        started = time.perf_counter()
        call(question)
        times.append((time.perf_counter() - started) * 1000)
    return f"{statistics.median(times[1:]):.1f} ms ({max(times[1:]):.1f})"


class ByHand:
    """bm25s, FAISS and sentence-transformers with rank fusion; then a cross-encoder and two readers that must agree."""

    def __init__(self, texts: list[str], vectors: object = None) -> None:
        self.texts, self.stemmer, self.words = texts, Stemmer.Stemmer("english"), bm25s.BM25()
        self.words.index(bm25s.tokenize(texts, stemmer=self.stemmer, show_progress=False), show_progress=False)
        self.embedder, self.index = (
            SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"),
            faiss.IndexFlatIP(384),
        )
        self.index.add(self.embedder.encode(texts) if vectors is None else vectors)

    def search(self, question: str) -> list[int]:
        terms = bm25s.tokenize(question, stemmer=self.stemmer, show_progress=False)
        by_words = self.words.retrieve(terms, k=50, show_progress=False)[0][0]
        scores = {}
        for ranking in (by_words, self.index.search(self.embedder.encode([question]), 50)[1][0]):
            for rank, at in enumerate(ranking):
                scores[at] = scores.get(at, 0) + 1 / (60 + rank)
        return sorted(scores, key=scores.get, reverse=True)

    def load_readers(self) -> None:
        self.reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
        kinds = {
            "distilbert/distilbert-base-cased-distilled-squad": transformers.AutoModelForQuestionAnswering,
            "google/flan-t5-base": transformers.AutoModelForSeq2SeqLM,
        }
        self.readers = [
            (transformers.AutoTokenizer.from_pretrained(n), kind.from_pretrained(n)) for n, kind in kinds.items()
        ]

    def best(self, question: str) -> str:
        texts = [self.texts[at] for at in self.search(question)[:12]]
        return texts[self.reranker.predict([(question, text) for text in texts]).argmax()]

    @torch.inference_mode()
    def ask(self, question: str) -> None:
        text, ((tokenizer, span), (other, writer)) = self.best(question), self.readers
        span(**tokenizer(question, text, return_tensors="pt", truncation=True, return_token_type_ids=False))
        writer.generate(**other(f"{text}\n\n{question}", return_tensors="pt"), max_new_tokens=24)


def overhead(scratch: Path) -> None:
    (scratch / "fee.md").write_text("The fee is 10 euros.")

    @tool(keywords=["fee"])
    def fee(case: object) -> Finding:
        return Finding(10, case.cite("fee.md", "The fee is 10 euros."))

    quick = Agent(sources=scratch / "fee.md", tools=[fee], folder=scratch / "quick")
    row("a run whose tool takes no time", timed(quick.ask, (f"Fee {at}?" for at in range(500))), "")
    row("the same, cached", timed(quick.ask, (f"Fee {at}?" for at in range(500))), "")
    for pack, question in (("orders", "Where is order 48213?"), ("pensions", "Is M-1001 eligible for a pension?")):
        agent = Agent(PACKS / pack, PACKS / pack / "samples", folder=scratch / pack)
        row(
            f"the {pack} pack, tools included",
            timed(lambda text, by=agent: by.ask(text, refresh=True, user="ann"), [question] * 300),
            "",
        )


def main() -> None:
    reader = parser(__doc__)
    reader.add_argument("--chunks", type=int, default=100_000)
    options = reader.parse_args()
    header("median (slowest)", "this agent", "by hand")
    with tempfile.TemporaryDirectory() as name:
        overhead(scratch := Path(name))
        folder, questions = lay_out(options.data, "xquad_en", scratch)
        agent = Agent(sources=folder, folder=scratch / "small")
        peer = ByHand([file.read_text(encoding="utf-8") for file in sorted(folder.iterdir())])
        peer.load_readers()
        searched, asked = ([question.text for question in questions[start::20]] for start in (1, 3))
        row("search of 240 paragraphs, reranked", timed(agent.search, searched), timed(peer.best, searched))
        row("a whole answer from them", timed(agent.ask, asked), timed(peer.ask, asked))

        # Real sentences, paired at random so that every chunk is different.
        abstracts = [one["text"] for one in rows_of(options.data / "retrieval" / "scifact" / "corpus.jsonl")]
        short = [text[a:b] for text in abstracts for a, b in sentences(text) if b - a < 130]
        draw = random.Random(0)
        texts = [" ".join(draw.sample(short, 2)) for _ in range(options.chunks)]
        (folder := scratch / "large").mkdir()
        for at in range(0, len(texts), 50):
            (folder / f"{at}.md").write_text(
                "".join(f"## {n}\n\n{text}\n\n" for n, text in enumerate(texts[at : at + 50]))
            )
        claims = [one["text"] for one in rows_of(options.data / "retrieval" / "scifact" / "queries.jsonl")]
        for step in ("first index", "opening it again, to the first result"):
            started = time.perf_counter()
            agent = Agent(sources=folder, folder=scratch / "index", rerank=0)
            agent.search("cells")
            row(f"{len(texts):,} chunks: {step}", f"{time.perf_counter() - started:.1f} s", "")
        # A flat index takes as long whatever it holds, so the peer is spared embedding them.
        peer = ByHand(texts, torch.randn(len(texts), 384).numpy())
        row(
            f"search of {len(texts):,} chunks, before reranking",
            timed(agent.search, claims),
            timed(peer.search, claims),
        )


if __name__ == "__main__":
    main()
