"""The context gate on held-out examples and on public questions, and memory after 200 turns."""

import random
import tempfile
from itertools import groupby
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter
from typing import Any

from transformers import AutoTokenizer

from common import header, parser, row, rows_of, share
from workbench import Conversation, SemanticCache, chat_model, needs_history
from workbench.conversation.token_budget import count_message_tokens
from workbench.models.hub import fetch
from workbench.text.normalize import has_chinese

OWN = Path(__file__).with_name("data")
PUBLIC = {
    "logs/banking77_test.jsonl": "text",
    "logs/mquake_questions.jsonl": "text",
    "multihop/hotpotqa.jsonl": "question",
    "pairs/checklist.jsonl": "a",
    "pairs/medical.jsonl": "a",
    "pairs/lcqmc.jsonl": "a",
    "retrieval/xquad_en/queries.jsonl": "text",
    "retrieval/xquad_zh/queries.jsonl": "text",
}
ANSWERS = {
    False: "Here is what I would suggest, step by step, with the reasons for each. " * 8,
    True: "我的建议如下，每一步都附有理由。" * 8,
}


def gate(data: Path) -> None:
    held, chance = rows_of(OWN / "follow_ups.jsonl"), random.Random(0)
    header("held-out examples", "follow-ups kept", "stand-alone dropped", "median ms", "99th percentile ms")
    for name, languages in (("English", {False}), ("Chinese", {True}), ("both", {False, True})):
        own, seen, times = [one for one in held if has_chinese(one["question"]) in languages], [], []
        needs_history(own[0]["question"], own[0]["history"])
        for one in own:
            started = perf_counter()
            seen.append((one["needs"], bool(needs_history(one["question"], one["history"]))))
            times.append((perf_counter() - started) * 1000)
        right = (
            share(seen.count((needs, needs)), sum(one["needs"] == needs for one in own)) for needs in (True, False)
        )
        row(name, *right, f"{median(times):.1f}", f"{quantiles(times, n=100)[-1]:.1f}")
    header("public questions, after an unrelated turn", "history dropped")
    for name, field in PUBLIC.items():
        texts = sorted({one[field] for one in rows_of(data / name)})
        texts = chance.sample(texts, min(len(texts), 1000))
        histories = [one["history"] for one in held if has_chinese(one["question"]) == has_chinese(texts[0])]
        row(
            name.split("/")[1].removesuffix(".jsonl"),
            share(sum(not needs_history(text, chance.choice(histories)) for text in texts), len(texts)),
        )


def memory() -> None:
    """Memory is the default extractor's work. The answers are filler of a usual length, which it never reads."""
    prompts: list[Any] = []
    model = chat_model(
        lambda messages: prompts.append(messages) or ANSWERS[has_chinese(messages[-1]["content"])], ignore=["prompts"]
    )
    tokenizer = AutoTokenizer.from_pretrained(fetch("HuggingFaceTB/SmolLM2-135M-Instruct"))
    header(
        "budget",
        "constraints in the prompt after 200 turns",
        "largest prompt, as estimated",
        "in English, by SmolLM2's tokeniser",
    )
    for budget in (4000, 2000, 1000):
        kept, largest, real = list[bool](), 0, 0
        for _, own in groupby(rows_of(OWN / "conversations.jsonl"), lambda one: one["conversation"]):
            turns, chat = list(own), Conversation()
            chinese = has_chinese(turns[0]["text"])
            prompts.clear()
            with tempfile.TemporaryDirectory() as scratch, SemanticCache(scratch, budget=budget) as cache:
                for text in [*(one["text"] for one in turns), "你有什么建议？" if chinese else "What do you suggest?"]:
                    cache.ask(text, model, chat=chat)
            last = "\n".join(message["content"] for message in prompts[-1])
            kept += [one["constraint"] in last for one in turns if one["constraint"]]
            largest = max(largest, *map(count_message_tokens, prompts))
            real = max(real, 0 if chinese else len(tokenizer.apply_chat_template(prompts[-1])["input_ids"]))
        row(f"{budget:,}", share(sum(kept), len(kept)), f"{largest:,}", f"{real:,}")


if __name__ == "__main__":
    gate(parser(__doc__).parse_args().data)
    memory()
