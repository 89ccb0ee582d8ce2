import asyncio

from hypothesis import given
from hypothesis import strategies as st

from workbench.config.gateway import GatewaySettings
from workbench.gateway.concurrency_queue import LONG, Slots
from workbench.gateway.errors import Full


def run(calls, cancelled=(), **limits):
    """Each call is (tokens, priority). Returns the order in which they began, and those that were refused."""
    settings, order, refused = GatewaySettings(**limits), [], []
    slots = Slots(lambda: settings)

    async def call(at, tokens, priority):
        try:
            async with slots.taken(tokens, priority):
                order.append(at)
                assert slots.running <= settings.in_flight and len(slots.waiting) <= settings.queue
                for _ in range(3):
                    await asyncio.sleep(0)
        except Full:
            refused.append(at)

    async def main():
        tasks = [asyncio.create_task(call(at, *one)) for at, one in enumerate(calls)]
        for at in cancelled:
            await asyncio.sleep(0)
            tasks[at % len(tasks)].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert not any(isinstance(ended, Exception) for ended in asyncio.run(main()))
    assert (slots.running, slots.waiting) == (0, [])
    return order, refused


def test_short_and_urgent_calls_go_first_and_long_ones_never_take_every_slot():
    assert run([(1, 0), (3000, 0), (1, 0), (3000, 1)], in_flight=1) == ([0, 3, 2, 1], [])
    assert run([(LONG + 1, 0)] * 5 + [(1, 0)], in_flight=4)[0][:4] == [0, 1, 2, 5]
    assert run([(1, 0), (3000, 0), (1, 0)], in_flight=1, queue=1) == ([0, 2], [1])


@given(st.lists(st.tuples(st.sampled_from([1, 9000]), st.integers(0, 1)), min_size=1), st.lists(st.integers(0, 20)))
def test_no_slot_is_lost_whoever_leaves(calls, cancelled):
    order, refused = run(calls, cancelled, in_flight=2, queue=3)
    assert cancelled or sorted(order + refused) == list(range(len(calls)))
