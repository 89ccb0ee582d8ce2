"""`tune`, and its agreement with a live cache."""

import json
import random

import pytest

from helpers import DATA, python, rows_of
from workbench import SemanticCache, pollution, tune
from workbench.cache.stores.labels import Pair
from workbench.config.cache import CacheSettings
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.models.chat import ChatModel

LOG = [(row["text"], row["group"]) for row in rows_of("support_log.csv")]
REPLAY = """import json, sys, workbench
cache = workbench.SemanticCache.from_yaml(sys.argv[1], sys.argv[2])
from workbench.models.chat import ChatModel
class Model(ChatModel):
    name = "fixed"
    def stream(self, messages, params):
        yield "Here is the answer."
model = Model()
print(json.dumps([cache.ask(question, model).matched for question in json.load(sys.stdin)]))"""


class FixedModel(ChatModel):
    """A replay assumes a chat model. `ask` stores no actions from a function, even one wrapped in `chat_model`."""

    name = "fixed"

    def stream(self, messages, params):
        yield "Here is the answer."


MODEL = FixedModel()


def traffic(count):
    """The sample questions with the noise of real traffic: greetings, order numbers, lost capitals."""
    chance, log = random.Random(0), []
    for text, group in chance.choices(LOG, k=count):
        forms = ["{}", "Hi, {}", "{} Thanks!", "Quick question. {}", f"{{}} Order {chance.randrange(10**5, 10**5 + 9)}"]
        log.append((chance.choice(forms).format(chance.choice([text, text.lower()])), group))
    return log


def hits(cache, stored, asked):
    cache.clear()
    cache.put(stored, "answer")
    return cache.get(asked).hit


@pytest.mark.parametrize(("learn", "count", "threshold"), [(False, 3000, 0.91), (True, 6000, 0.88)])
def test_tuner_live_cache_and_fresh_process_agree_on_3000_questions(tmp_path, cache, learn, count, threshold):
    tuning = tune(traffic(count), learn=learn).at(threshold)
    decisions = tuning.decisions()
    expected = [stored if hit else None for stored, hit in zip(decisions.stored, decisions.hit, strict=True)]
    questions = list(decisions.asked)
    assert len(questions) >= 3000
    assert bool(tuning.config.cache.learned) is learn
    tuning.apply(cache)
    assert [cache.ask(question, MODEL).matched for question in questions] == expected
    assert cache.stats().semantic_hits > 200
    assert expected.count(None) > 200
    exported = tuning.export(tmp_path / "semcache.yaml")
    assert json.loads(python(REPLAY, exported, tmp_path / "fresh", input=json.dumps(questions))) == expected


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
def test_what_is_drawn_for_pairs_is_what_a_cache_does(cache, threshold):
    tuning = tune(DATA / "question_pairs.csv", learn=False).at(threshold)
    tuning.apply(cache)
    decisions = tuning.decisions()
    assert [hits(cache, a, b) for a, b in zip(decisions.stored, decisions.asked, strict=True)] == list(decisions.hit)


def test_learning_doubles_the_hits_and_says_what_it_relaxed(tuned):
    assert tuned.certified
    assert tuned.point.right_rate > 2 * tuned.before.right_rate
    assert tuned.config.tuning.tested_on < tuned.config.tuning.labels == 720
    for check in tuned.config.cache.learned.relaxed:
        assert f"The {check} check" in str(tuned)


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("How do I enable two-factor authentication?", "How do I disable two-factor authentication?"),
        ("How do I enable gift wrapping?", "I would like to disable the gift wrapping on my purchases"),
        ("Where is my order 48213?", "Where is my order 48231?"),
        ("Where is my order 48213?", "Could you track the parcel for order 48231 please"),
        ("I want to cancel my subscription", "I don't want to cancel my subscription"),
        ("How do I cancel my subscription?", "I do not want to cancel my subscription, what should I do?"),
        ("What is the capital of Peru?", "What is the largest lake in Peru?"),
    ],
)
def test_a_tuned_cache_still_tells_lookalikes_apart(cache, tuned, stored, asked):
    tuned.at(0.5).apply(cache)
    assert not hits(cache, stored, asked)


def test_a_tuned_cache_keeps_hits_on_the_same_words(cache, tuned):
    tuned.at(1.0).apply(cache)
    assert hits(cache, "How do I reset my password?", "how can I reset my password, please")


def test_labels_can_say_that_an_id_does_not_matter_unless_it_is_a_business_key(cache):
    chance = random.Random(0)
    forms = ["How do I descale kettle {}?", "How do I return kettle {}?", "How do I get a manual for kettle {}?"]
    log = [(form.format(chance.randrange(10**5, 10**6)), form) for form in chance.choices(forms, k=200)]
    tuning = tune(log)
    tuning.apply(cache)
    assert "The id check is skipped" in str(tuning)
    assert hits(cache, forms[0].format(111111), forms[0].format(222222))
    assert not hits(cache, "How do I return order 111111?", "How do I return order 222222?")
    assert not hits(cache, forms[0].format(111111), forms[1].format(111111))
    assert pollution([text for text, _ in log], tuning.config).counts["number"][0] > 100


def test_with_too_few_labels_the_safe_defaults_are_exported():
    tuning = tune(LOG[:100], max_wrong=0.02)
    assert not tuning.certified
    assert f"{tuning.more_labels:,} more labels" in str(tuning)
    assert tuning.more_labels > 100
    assert tuning.config.cache == CacheSettings()


def test_with_no_safe_setting_it_says_so():
    tuning = tune([(f"How do I pay bill {n}?", f"How can I pay bill {n}?", n % 2 == 0) for n in range(300)])
    assert "No setting is safe" in str(tuning)
    assert tuning.config.cache == CacheSettings()


def test_only_distinct_random_pairs_labelled_by_a_person_certify():
    pairs = [Pair(f"How do I pay bill {n}?", f"How can I pay bill {n}?", True) for n in range(70)]
    assert tune(pairs).certified
    assert not tune(pairs[:1] * 70).certified
    assert not tune([pair._replace(drawn="hard") for pair in pairs]).certified
    assert not tune([pair._replace(labelled_by="model:m") for pair in pairs]).certified


def test_tuning_again_on_fewer_labels_keeps_what_was_learned(tuned):
    assert tune(LOG[:60], config=tuned.config).config.cache == tuned.config.cache


def test_a_fine_tuned_embedder_is_exported_and_decides_the_same(tmp_path):
    log = [row for row in traffic(1500) if row[0].isascii()]
    start = Config().with_settings({"embedders.english": "sentence-transformers/all-MiniLM-L6-v2"})
    tuning = tune(log, 0.2, config=start, fine_tune=True)
    assert "Fine-tuned the english embedder" in str(tuning)
    exported = tuning.export(tmp_path / "semcache.yaml")
    assert "model: semcache." in exported.read_text()
    cache, decisions = SemanticCache.from_yaml(exported, tmp_path / "cache"), tuning.decisions()[:150]
    assert [cache.ask(question, MODEL).hit for question in decisions.asked] == list(decisions.hit)


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        tune(LOG, max_wrong=5)
    with pytest.raises(InputError, match="has no labels"):
        tune(["a question"])


def test_applying_a_tuning_changes_the_decision_and_nothing_else(cache, tuned):
    secret = {"name": "secrets", "treat": "never", "when": {"keywords": ["my pin is"]}}
    cache.configure(knowledge_version="7", gate=True, policies=[secret], **{"faults.retries": 1})
    tuned.apply(cache)
    config = cache.config
    assert (config.cache.learned, config.cache.knowledge_version, config.faults.retries) == (
        tuned.config.cache.learned,
        "7",
        1,
    )
    assert config.conversation.gate and not cache.put("My PIN is 1234", "No.")
