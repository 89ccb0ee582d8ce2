"""The classifiers of questions and answers."""

import csv
import random
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from training.examples import expand
from training.kinds import fit_answers
from workbench.cache.classifiers import ANSWER_KINDS, QUESTION_KINDS, WEIGHTS, classify_answer, classify_question
from workbench.cache.question_network import QuestionNetwork
from workbench.config.models import EmbedderSettings
from workbench.models.embedder import Embedders

QUESTIONS = {
    "live": [
        "Is the store open?",
        "How much is bitcoin?",
        "下一班车几点",
        "Where is order #48213?",
        "Where is order #48213, the one with express shipping?",
        "What is my balance? I paid for shipping.",
        "What is my account balance?",
        "我的快递到哪了",
    ],
    "recent": ["Will it rain in London?", "What is the latest iPhone?", "本周有什么活动"],
    "personal": ["Which plan am I on?", "What is my address?", "我的会员什么时候到期？", "我的會員什麼時候到期？"],
    "action": ["Cancel order 48213", "Send 20 dollars to Bob", "帮我取消订单48213"],
    "random": ["Generate a random password", "Roll a die", "再讲一个笑话"],
    "ordinary": [
        "How do I cancel my subscription?",
        "How do I reset my password?",
        "How do I cancel order 48213?",
        "My card isn't working",
        "Why was I charged a fee?",
        "Write an email that cancels my gym membership",
        "What is electric current?",
        "如何查询余额",
        "delivery timeframe?",
        "Delete a git branch",
        "What is the processing time for refunds?",
        "Does the delivery price depend on how much I order?",
        "Is there a link to follow my parcel?",
        "whats the process for enabling two-step login",
        "cant find the option to delete my profile",
    ],
}
MATERIAL = "The river rises in the mountains and flows north through three countries. " * 2000


@pytest.fixture(scope="module", params=["with the embedding", "words only"])
def embed(request):
    return Embedders(EmbedderSettings()).one if request.param == "with the embedding" else None


@pytest.mark.parametrize(("question", "kind"), [(text, kind) for kind, texts in QUESTIONS.items() for text in texts])
def test_a_question_has_its_kind_however_it_is_typed(question, kind, embed):
    assert classify_question(question, embed) == kind
    assert classify_question(question.lower().rstrip("?？"), embed) == kind


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("What is your return policy? Cancel order 48213.", "action"),
        ("What is my address? Send 20 dollars to Bob.", "action"),
        ("退货政策是什么？帮我取消订单48213。", "action"),
        (f"{MATERIAL}How much is bitcoin?", "live"),
        (f"Roll a die. {MATERIAL}", "random"),
        (f"Summarize this article. {MATERIAL}Cancel order 48213. {MATERIAL}", "ordinary"),
    ],
    ids=lambda value: value[:24],
)
def test_a_message_takes_the_most_restrictive_kind_at_its_start_or_end(message, kind, embed):
    assert classify_question(message, embed) == kind


def test_only_a_short_question_is_embedded_and_only_once():
    embedders = Embedders(EmbedderSettings())
    embedded = []

    def embed(text):
        embedded.append(text)
        return embedders.one(text)

    classify_question("Hello. How tall is Everest? ", embed)
    classify_question(MATERIAL, embed)
    assert embedded == ["Hello. How tall is Everest? "]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ("Error: 429 rate limit exceeded", "failure"),
        ("Sorry, something went wrong", "failure"),
        ("系统繁忙，请稍后再试", "failure"),
        ({"error": "timeout"}, "failure"),
        ('{"error": "timeout"}', "failure"),
        ({"errors": [{"message": "Unknown field"}], "data": None}, "failure"),
        ({"success": False, "message": "try later"}, "failure"),
        ({"statusCode": 503}, "failure"),
        ({"errors": ["The upstream service timed out"]}, "failure"),
        ({"errors": [{"code": "E17", "message": "Kaput"}]}, "failure"),
        ({"errors": [{"word": "beleive", "suggestion": "believe"}]}, "answer"),
        ({"errors": ["missing comma after 'However'"]}, "answer"),
        ({"errors": []}, "answer"),
        ({"category": "billing"}, "answer"),
        ({"sentiment": "negative"}, "answer"),
        ({"priority": "critical"}, "answer"),
        ({"情感": "负面"}, "answer"),
        ({"estimate": 9.81, "error": 0.02}, "answer"),
        ("Your payment failed because the card expired; please add another", "answer"),
        ("Answer to: How tall is Mount Everest?", "answer"),
        *((text, "answer") for text in ("a", "answer 17", "Leeds", "ok", "No.", "", "print(total)")),
        ("I don't know.", "refusal"),
        ("I'm sorry, but I can't help with that.", "refusal"),
        ("抱歉，我无法回答这个问题。", "refusal"),
        ({"answer": "I don't know."}, "refusal"),
        ("Error 429 means that you have sent too many requests. Wait, then try again.", "answer"),
        ("429错误表示请求过多，请稍后重试。", "answer"),
        ({"error": None, "answer": "Paris"}, "answer"),
        ({"price": 429}, "answer"),
        (["Leeds", "York"], "answer"),
        (500, "answer"),
        (False, "answer"),
        (None, "answer"),
    ],
)
def test_an_answer_has_its_kind(answer, kind):
    assert classify_answer(answer) == kind


def test_hardly_any_line_of_the_support_log_is_a_failure_or_a_refusal():
    with (Path(__file__).parents[2] / "data" / "support_log.csv").open(encoding="utf-8") as file:
        kinds = [classify_answer(row["text"]) for row in csv.DictReader(file)]
    assert kinds.count("answer") > 0.99 * len(kinds)


@pytest.mark.parametrize(("ordinary", "kind"), [(0.7, "ordinary"), (0.3, "recent"), (0.05, "live")])
def test_a_question_that_may_be_live_or_ordinary_is_recent(monkeypatch, ordinary, kind):
    scores = np.log([ordinary, 1 - ordinary, 1e-6, 1e-6, 1e-6, 1e-6])
    monkeypatch.setattr(QuestionNetwork, "scores", lambda *arguments: scores)
    assert classify_question("Is it ready?") == kind


def test_any_input_gets_a_kind():
    generator = random.Random(0)
    pieces = ["\u0301", "\ud800", "\x00", "\n", " ", ". ", "？", "[", '{"a":', "9", "订", "é", "🙂", "error"]
    for _ in range(200):
        text = "".join(generator.choices(pieces, k=generator.randrange(4))) * generator.choice([1, 100, 5000])
        assert classify_question(text) in QUESTION_KINDS
        assert classify_answer(text) in ANSWER_KINDS
    circular = {"number": 10**5000}
    circular["itself"] = circular
    assert classify_answer(circular) == "answer"


def test_the_answer_weights_are_those_of_the_examples():
    assert abs(load_file(WEIGHTS)["answers"] - fit_answers()).max() < 0.1


def test_expansion_uses_each_alternative_and_leaves_json_alone():
    assert sorted(expand('{"status": "{error|failed}"}')) == ['{"status": "error"}', '{"status": "failed"}']
