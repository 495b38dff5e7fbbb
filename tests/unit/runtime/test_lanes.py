import asyncio

import pytest

from ottla.runtime.lanes import LANES, for_each


def test_all_is_done_and_only_so_much_at_once():
    running, counts = set(), {}

    async def work(item):
        running.add(item)
        await asyncio.sleep(0)
        counts[item] = len(running)
        running.remove(item)

    asyncio.run(for_each(range(100), work))

    assert sorted(counts) == list(range(100))
    assert max(counts.values()) == LANES


def test_a_failure_waits_for_what_was_begun_and_begins_no_more():
    ended = []

    async def work(item):
        await asyncio.sleep(0)
        if item == 0:
            raise OSError("first")
        await asyncio.sleep(0)
        ended.append(item)

    with pytest.raises(OSError, match="first"):
        asyncio.run(for_each(range(100), work))

    assert ended == list(range(1, LANES))
