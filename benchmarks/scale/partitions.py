"""Many partitions on a broker: alone, and as one of three that each have them all."""

from pathlib import Path

from ...tests.support.servers import Server
from ..brokers import SETTINGS, THREE_REPLICAS, Contender, resident_mib
from .checks import eventually
from .figures import Figures
from .processes import limit_descriptors, start_again, stop
from .spread import Spread
from .watching import bystander, idle_percent, timed

PARTITIONS = 10_000
DESCRIPTORS = 4096


def measure_alone(contender: Contender, directory: Path, count: int, seconds: float) -> Figures:
    figures: Figures = {}
    with _limited(contender.server(directory)) as server:
        spread = Spread({1: server}, count)
        with bystander(server) as waits:
            figures["create, until all are served", "s"] = timed(
                spread.create, spread.wait_until_served
            )
            figures["write to each", "s"] = timed(spread.write)
            figures["read from each", "s"] = timed(spread.check)
        figures["a bystander's longest wait in those", "ms"] = max(waits) * 1000
        figures["idle CPU", "% of a core"] = idle_percent([server], seconds)
        figures["resident memory", "MiB"] = resident_mib(server)

        restart = lambda: start_again(server), spread.wait_until_served
        figures["clean stop", "s"] = timed(lambda: stop(server))
        figures["start after that, until all are served", "s"] = timed(*restart)
        spread.write()
        server.kill()
        figures["start after kill -9, until all are served", "s"] = timed(*restart)
        spread.check()
    return figures


def measure_failover(contender: Contender, directory: Path, count: int, seconds: float) -> Figures:
    figures: Figures = {}
    cluster = contender.cluster(directory, SETTINGS | THREE_REPLICAS)
    nodes = [_limited(node) for node in cluster.nodes.values()]
    with cluster:
        spread = Spread(cluster.nodes, count)
        figures["create, until all have taken a write", "s"] = timed(spread.create, spread.write)
        spread.wait_until_in_sync()
        figures["write to each", "s"] = timed(spread.write)
        figures["idle CPU of a node", "% of a core"] = idle_percent(nodes, seconds)
        figures["resident memory of a node", "MiB"] = max(map(resident_mib, nodes))

        controller = eventually(lambda: max(cluster.quorum().leader_id, 0), "a controller")
        victim = cluster[controller % len(nodes) + 1]
        with bystander(cluster[controller]) as waits:
            figures["kill -9 of a node, until all have taken a write", "s"] = timed(
                victim.kill, spread.write
            )
            spread.check()
            figures["its start, until it is in every ISR", "s"] = timed(
                lambda: start_again(victim), spread.wait_until_in_sync
            )
        figures["a bystander's longest wait in those two", "ms"] = max(waits) * 1000
        spread.write()
        spread.check()
    return figures


def _limited(server: Server) -> Server:
    """Kafka keeps a file open for each segment, so it is left with the machine's limit."""
    if not server.is_kafka:
        limit_descriptors(server, DESCRIPTORS)
    return server
