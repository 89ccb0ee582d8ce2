import asyncio

from hypothesis import given
from hypothesis import strategies as st

from workbench.config.gateway import GatewaySettings
from workbench.gateway.concurrency_queue import LONG_CALL_TOKENS, ConcurrencyQueue
from workbench.gateway.errors import Overloaded


def run(calls, cancelled=(), **limits):
    """Each call is (tokens, priority). Returns the order in which they began, and those that were refused."""
    settings = GatewaySettings(**limits)
    order = []
    refused = []
    queue = ConcurrencyQueue(lambda: settings)

    async def call(index, tokens, priority):
        try:
            async with queue.slot(tokens, priority):
                order.append(index)
                assert queue.running <= settings.in_flight and len(queue.waiting) <= settings.queue
                for _ in range(3):
                    await asyncio.sleep(0)
        except Overloaded:
            refused.append(index)

    async def main():
        tasks = [asyncio.create_task(call(index, *arguments)) for index, arguments in enumerate(calls)]
        for index in cancelled:
            await asyncio.sleep(0)
            tasks[index % len(tasks)].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert not any(isinstance(ended, Exception) for ended in asyncio.run(main()))
    assert (queue.running, queue.waiting) == (0, [])
    return order, refused


def test_short_and_urgent_calls_go_first_and_long_ones_never_take_every_slot():
    assert run([(1, 0), (3000, 0), (1, 0), (3000, 1)], in_flight=1) == ([0, 3, 2, 1], [])
    assert run([(LONG_CALL_TOKENS + 1, 0)] * 5 + [(1, 0)], in_flight=4)[0][:4] == [0, 1, 2, 5]
    assert run([(1, 0), (3000, 0), (1, 0)], in_flight=1, queue=1) == ([0, 2], [1])


@given(st.lists(st.tuples(st.sampled_from([1, 9000]), st.integers(0, 1)), min_size=1), st.lists(st.integers(0, 20)))
def test_no_slot_is_lost_whoever_leaves(calls, cancelled):
    order, refused = run(calls, cancelled, in_flight=2, queue=3)
    assert cancelled or sorted(order + refused) == list(range(len(calls)))
