"""The cache beside a simple model of it, through seeded sequences of all that can happen."""

from collections import Counter
from itertools import count, product
from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from workbench import SemanticCache

CAPACITY = 4
TOPICS = {
    "pay": ("How do I pay?", "How can I pay?"),
    **{n: (f"Where is order #{n}?", f"Where is the order {n}?") for n in ("101", "102")},
}
WHAT = {
    "topic": st.sampled_from(list(TOPICS)),
    "wording": st.integers(0, 1),
    "user": st.sampled_from([None, "ann"]),
}
HOW = {"ttl": st.sampled_from([10, 100]), "tag": st.sampled_from(["a", "b"])}


class Fact(NamedTuple):
    topic: str
    wording: int
    user: str | None
    versions: tuple
    expires: float
    tag: str


def test_no_answer_is_stale_or_of_another_scope(new_place, clock):
    serial, seen = count(), Counter()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.place, self.facts, self.versions, self.cache = new_place(), {}, Counter(), None
            self.evicting, self.steps = False, 0
            self.reopen()

        def teardown(self):
            self.cache.close()

        def now(self, topic):
            return self.versions[topic], self.versions["knowledge"]

        def valid(self, topic, user):
            wanted = (topic, user, self.now(topic))
            return {
                a for a, f in self.facts.items() if (f.topic, f.user, f.versions) == wanted and f.expires > clock[0]
            }

        def stored(self, answer, topic, wording, user, ttl, tag):
            self.forget(lambda fact: fact[:3] == (topic, wording, user))
            self.facts[answer] = Fact(topic, wording, user, self.now(topic), clock[0] + ttl, tag)
            self.evicting |= len(self.cache) >= CAPACITY

        def forget(self, gone):
            self.facts = {answer: fact for answer, fact in self.facts.items() if not gone(fact)}

        def check(self, found, topic, user):
            valid = self.valid(topic, user)
            assert found.answer in valid if found.hit else self.evicting or not valid
            seen[found.tier or found.cause] += 1

        @rule()
        def reopen(self):
            if self.cache:
                self.cache.close()
            self.cache = SemanticCache(self.place, capacity=CAPACITY)
            self.cache.track("order", self.versions.__getitem__)
            self.cache.track("knowledge", lambda: self.versions["knowledge"])

        @rule(**WHAT, **HOW)
        def put(self, topic, wording, user, ttl, tag):
            self.cache.put(TOPICS[topic][wording], answer := next(serial), user=user, ttl=ttl, tags=tag)
            self.stored(answer, topic, wording, user, ttl, tag)
            assert self.cache.get(TOPICS[topic][wording], user=user).answer == answer

        @rule(**WHAT, **HOW, meanwhile=st.sampled_from([None, None, "change", "invalidate"]))
        def ask(self, topic, wording, user, ttl, tag, meanwhile):
            def answer(question):
                if meanwhile:
                    self.change("knowledge" if topic == "pay" else topic) if meanwhile == "change" else self.untag(tag)
                return next(serial)

            result = self.cache.ask(TOPICS[topic][wording], answer, user=user, ttl=ttl, tags=tag)
            if result.hit:
                self.check(result, topic, user)
            elif not meanwhile:
                self.stored(result.answer, topic, wording, user, ttl, tag)

        @rule(seconds=st.sampled_from([4, 10, 95]))
        def wait(self, seconds):
            clock[0] += seconds

        @rule(what=st.sampled_from(["101", "102", "knowledge"]))
        def change(self, what):
            self.versions[what] += 1

        @rule(tag=HOW["tag"])
        def untag(self, tag):
            self.cache.invalidate(tag=tag)
            self.forget(lambda fact: fact.tag == tag)

        @rule(topic=WHAT["topic"])
        def invalidate(self, topic):
            self.cache.invalidate(**{"like": TOPICS[topic][0]} if topic == "pay" else {"key": f"order:{topic}"})
            self.forget(lambda fact: fact.topic == topic)

        @initialize(first=st.lists(st.fixed_dictionaries(WHAT | HOW), min_size=3, max_size=3))
        def fill(self, first):
            for one in first:
                self.put(**one)

        @invariant()
        def every_third_step_all_is_asked(self):
            self.steps += 1
            for topic, user in product(TOPICS, (None, "ann")) if self.steps % 3 == 0 else ():
                self.check(self.cache.get(TOPICS[topic][self.steps % 2], user=user), topic, user)

        @invariant()
        def within_capacity(self):
            seen["full"] += len(self.cache) == CAPACITY
            assert len(self.cache) <= CAPACITY

    run_state_machine_as_test(Machine, settings=settings(max_examples=40, stateful_step_count=30))
    assert all(seen[kind] for kind in ("exact", "semantic", "expired", "changed", "new", "full")), seen
