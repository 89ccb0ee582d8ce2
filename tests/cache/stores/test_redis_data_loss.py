"""No setting of the Redis server brings an invalidated answer back."""

import pytest

from redis_servers import Server, until
from workbench import SemanticCache
from workbench.errors import StoreError

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"
KEPT = "What is the capital of Peru?"


def reconnected(cache, question):
    return until(lambda: [result] if (result := cache.get(question)).cause != "fault" else None)[0]


def test_a_full_redis_refuses_puts_and_still_serves_invalidates_and_clears(tmp_path):
    with Server(tmp_path, "--maxmemory-policy", "noeviction") as server:
        cache = SemanticCache(server.url)
        cache.put(ASKED, "old", tags="peaks")
        cache.put_many([(KEPT, "Lima"), ("How do I pay by card?", "At the till.")])
        limit = server.client.info("memory")["used_memory"] + 500_000
        server.client.config_set("maxmemory", limit)
        with pytest.raises(StoreError, match="is full"):
            for number in range(200):
                cache.put(f"What is item {number}?", "x" * 50_000)
        assert server.client.info("memory")["used_memory"] < limit + 500_000
        server.client.config_set("maxmemory", 1)
        assert [cache.get(text).answer for text in (ASKED, REWORDED)] == ["old", "old"]
        assert (len(cache.invalidate(tag="peaks")), cache.get(ASKED).hit) == (1, False)
        cache.feedback(cache.get("How can I pay by card?"), False)
        assert cache.get("How can I pay by card?").cause == "refused"
        assert not cache.ask(KEPT, lambda question: "Still Lima", refresh=True).stored
        assert not cache.get(KEPT).hit
        assert (cache.clear() > 0, len(cache)) == (True, 0)


CHANGES = {
    "tag": lambda cache: cache.invalidate(tag="peaks"),
    "user": lambda cache: cache.invalidate(user="ann"),
    "clear": lambda cache: cache.clear(),
    "put": lambda cache: cache.put(ASKED, "new", user="ann"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_eviction_of_any_key_brings_no_old_answer_back(redis_server, change):
    cache = SemanticCache(f"{redis_server.url}?name=evicted-{change}")

    def fill():
        cache.put(ASKED, "old", tags="peaks", user="ann")
        assert cache.get(REWORDED, user="ann").answer == "old"
        return sorted(redis_server.client.keys(f"{cache.store.connection.prefix}*"))

    for position in range(len(fill())):
        redis_server.client.delete(*fill())
        cache.store.log_invalidation([])
        until(lambda: not cache.get(REWORDED, user="ann").hit)
        keys = fill()
        redis_server.client.delete(keys[position % len(keys)])
        CHANGES[change](cache)
        fresh = SemanticCache(cache.place)
        assert "old" not in [fresh.get(text, user="ann").answer for text in (ASKED, REWORDED)], keys[position]


def test_an_evicted_log_of_invalidations_stops_the_answers_being_computed(redis_server):
    cache = SemanticCache(f"{redis_server.url}?name=evicted-log")

    def answer(question):
        cache.invalidate(tag="peaks")
        redis_server.client.delete(f"{cache.store.connection.prefix}invalidated")
        return "old"

    assert not cache.ask(ASKED, answer, tags="peaks").stored


def test_under_real_memory_pressure_no_invalidated_answer_is_served(tmp_path):
    with Server(tmp_path, "--maxmemory-policy", "allkeys-random") as server:
        cache = SemanticCache(server.url)
        questions = [f"{'Filler. ' * 130} What is item {number}?" for number in range(100)]
        for number, question in enumerate(questions):
            cache.put(question, "old", tags=f"tag{number}")
        server.client.config_set("maxmemory", server.client.info("memory")["used_memory"] - 30_000)
        assert until(lambda: server.client.info("stats")["evicted_keys"])
        server.client.config_set("maxmemory", 0)
        for number in range(100):
            cache.invalidate(tag=f"tag{number}")
        assert not any(cache.get(question).hit for question in questions)


def test_a_restart_from_a_snapshot_serves_nothing_old_and_keeps_the_labels(tmp_path):
    with Server(tmp_path) as server:
        cache = SemanticCache(server.url)
        cache.put(ASKED, "old", tags="peaks")
        cache.feedback(cache.get(REWORDED), True)
        server.client.save()
        cache.invalidate(tag="peaks")
        server.kill(), server.start()
        fresh = SemanticCache(server.url)
        assert [reconnected(one, text).hit for one in (fresh, cache) for text in (ASKED, REWORDED)] == [False] * 4
        assert (len(fresh), len(fresh.labels())) == (0, 1)
        assert [fresh.ask(ASKED, str).hit for _ in range(2)] == [False, True]


def test_with_an_append_only_file_entries_survive_a_restart(tmp_path):
    with Server(tmp_path, "--appendonly", "yes") as server:
        cache = SemanticCache(server.url)
        cache.put_many([(ASKED, "old"), (KEPT, "Lima")])
        cache.invalidate(containing="Everest")
        server.kill(), server.start()
        assert [reconnected(cache, text).answer for text in (ASKED, KEPT)] == [None, "Lima"]


def test_a_failover_to_a_replica_that_was_behind_serves_nothing_old(tmp_path):
    options = ("--appendonly", "yes", "--repl-diskless-sync-delay", "0")
    with Server(tmp_path / "primary", *options) as primary, Server(tmp_path / "replica", *options) as replica:
        cache = SemanticCache(primary.url)
        cache.put(ASKED, "old", tags="peaks")
        replica.client.replicaof("127.0.0.1", primary.port)
        until(lambda: replica.client.info("replication")["master_link_status"] == "up")
        replica.client.replicaof("NO", "ONE")
        cache.invalidate(tag="peaks")
        assert replica.client.keys("*:e:*")
        assert SemanticCache(replica.url).get(ASKED).cause == "new"
