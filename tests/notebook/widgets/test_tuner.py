"""The kernel's side of the tuner, driven by the messages that its page sends."""

import pytest

from helpers import DATA
from workbench.cache.stores.labels import LabelBook, Pair
from workbench.config.loading import read_config
from workbench.notebook import Tuner
from workbench.tuning.labels import read_labels

QUESTIONS = read_labels(DATA / "support_log.csv").texts[:90]
SECRETS = {"name": "secrets", "treat": "never", "when": {"keywords": ["pin"]}}


def send(tuner, action, **arguments):
    tuner._receive(tuner, {"do": action, **arguments}, [])
    assert tuner.status["kind"] == "done", tuner.status


def mark(tuner, same):
    send(tuner, "mark", position=tuner.labelling["queue"][0]["position"], same=same)


@pytest.fixture
def tuner(cache):
    return Tuner([{"text": question} for question in QUESTIONS], cache)


def test_policies_keep_the_dragged_threshold_and_can_be_taken_back(tuner, cache, tmp_path):
    file = str(tmp_path / "out.yaml")
    mark(tuner, True)
    send(tuner, "retune")
    send(tuner, "patterns")
    tuner.threshold = 0.85
    for treat, exported in (("never", ["never"]), ("strict", ["strict"]), ("", [])):
        send(tuner, "policy", position=0, treat=treat)
        send(tuner, "export", file=file)
        send(tuner, "apply")
        for settings in (read_config(file).cache, cache.config.cache):
            assert (settings.threshold, [policy.treat for policy in settings.policies]) == (0.85, exported)


@pytest.mark.parametrize("labelled", [True, False])
def test_apply_follows_the_settings_that_changed_after_the_tuner_opened(tuner, cache, labelled):
    if labelled:
        mark(tuner, True)
        send(tuner, "retune")
    cache.configure(policies=[SECRETS], margin=0.3, ttl=5)
    send(tuner, "apply")
    settings = cache.config.cache
    assert ([policy.name for policy in settings.policies], settings.margin, settings.ttl) == (["secrets"], 0.3, 5)
    cache.configure(policies=[])
    send(tuner, "apply")
    assert (cache.config.cache.policies, cache.config.cache.margin) == ([], 0.3)


def test_an_export_is_tuned_on_the_newest_and_the_corrected_labels(tuner, tmp_path):
    for count in (1, 2):
        mark(tuner, True)
        send(tuner, "export", file=str(tmp_path / "out.yaml"))
        assert read_config(tmp_path / "out.yaml").tuning.labels == count
    send(tuner, "undo")
    mark(tuner, False)
    send(tuner, "retune")
    assert [pair["same"] for pair in tuner.curve["pairs"]].count(False) == 1


@pytest.mark.parametrize("same", [None, True, False])
def test_undo_brings_back_a_models_label(tuner, cache, same):
    book = LabelBook(cache.folder)
    first = tuner.labelling["queue"][0]
    texts = ["".join(piece for piece, _ in first[side]) for side in "ab"]
    book.add(opinion := Pair(*texts, True, "model:small"))
    mark(tuner, same)
    send(tuner, "undo")
    assert book.pairs() == [opinion]
    assert tuner.labelling["queue"][0]["model_says"] is True
