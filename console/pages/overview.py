"""The first page: is the cluster well, and who is in it?"""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any

from starlette.responses import Response

from ...client.cluster import NO_LEADER, Cluster
from ...client.errors import Unreachable
from ...client.health import Health, check_health, problems_of
from ...client.quorum import describe_quorum
from ...client.survey import log_dirs
from ...protocol.errors import ApiError
from ..visit import Visit
from .topics import is_internal

_TROUBLED_SHOWN = 50


async def overview(visit: Visit) -> Response:
    cluster = visit.cluster
    topics = await cluster.topics()
    states = [each for topic in topics for each in topic.partitions]
    health = quorum = unseen = None
    try:
        health = await check_health(cluster)
        if health.controller is not None:
            quorum = await describe_quorum(cluster)
    except ApiError as error:  # This user may not ask, or this Kafka does not say.
        unseen = str(error)
    found = health or Health()
    leaders = Counter(each.leader_id for each in states if each.leader_id != NO_LEADER)
    replicas = Counter(node_id for each in states for node_id in each.replica_nodes)
    node_ids = sorted({*cluster.brokers, *found.fenced_brokers, *found.unreachable_brokers})
    brokers = await asyncio.gather(*(_broker(cluster, each, found) for each in node_ids))
    troubled = {
        partition: trouble
        for partitions, trouble in (
            (found.under_replicated, "Under-replicated"),
            (found.under_min_isr, "Under min.insync.replicas"),
            (found.offline, "Offline"),
        )
        for partition in partitions
    }
    return visit.page(
        "overview.html",
        health=health,
        problems=problems_of(health) if health else [],
        unseen=unseen,
        quorum=quorum,
        brokers=brokers,
        leaders=leaders,
        replicas=replicas,
        topic_count=len(topics),
        internal_count=sum(map(is_internal, topics)),
        partition_count=len(states),
        internal_partitions=sum(len(each.partitions) for each in topics if is_internal(each)),
        troubled=sorted(troubled.items())[:_TROUBLED_SHOWN],
        troubled_count=len(troubled),
    )


async def _broker(cluster: Cluster, node_id: int, health: Health) -> dict[str, Any]:
    state, disks = "Live", []
    if node_id in health.fenced_brokers:
        state = "Fenced"
    elif node_id in health.unreachable_brokers:
        state = "Unreachable"
    else:
        found, has_answered = None, node_id in health.brokers
        try:
            with suppress(Unreachable):
                found = await log_dirs(cluster, node_id, ())
        except ApiError:  # For a user who may not ask, the denial is the only sign of life.
            has_answered = True
        if found:
            disks = [each for each in found.results if each.total_bytes > 0]
        elif not has_answered:
            state = "Unreachable"
    fullest = min(disks, key=lambda each: each.usable_bytes / each.total_bytes, default=None)
    return {"id": node_id, "address": cluster.brokers.get(node_id), "state": state, "disk": fullest}
