"""An operator who keeps moving replicas between each broker's two log directories."""

from contextlib import suppress

from ottla.client.connection import Disconnected
from ottla.protocol.messages.describe_log_dirs import DescribeLogDirsRequest

from ..requests import move_request
from .host import DATA, MORE_DATA

TWO_DIRECTORIES = {"log.dirs": f"{DATA},{MORE_DATA}"}


async def move_replicas(world, seconds):
    random, end = world.client.runtime.random, world.loop.time() + seconds
    while world.loop.time() < end:
        (_, index), (name, partition) = random.choice(list(world.oracle.partitions.items()))
        node_id = random.choice([*partition.replicas, *{partition.leader} & {*partition.replicas}])
        request = move_request(name, random.choice([DATA, MORE_DATA]), index)
        with suppress(Disconnected):
            await world.client.ask(node_id, request, 500)
        await world.client.pause(0.3)


async def moves_end(world):
    """A move closes its log for a moment, which must not be the one in which it is checked."""
    end = world.loop.time() + 60
    for host in world.brokers:
        while await _is_moving(world, host.id):
            assert world.loop.time() < end, f"gave up waiting for the moves of node {host.id}"
            await world.client.pause(0.1)


async def _is_moving(world, node_id):
    try:
        found = await world.client.ask(node_id, DescribeLogDirsRequest(topics=None), 500)
    except Disconnected:
        return True
    topics = [topic for directory in found.results for topic in directory.topics]
    return any(each.is_future_key for topic in topics for each in topic.partitions)
