"""The settings of the kit's brokers."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"
# A secured cluster has both. The second is open, so that brokers and the kit need no rights.
CLIENT_LISTENER, OWN_LISTENER = "CLIENT", "OWN"

# Each of these only shortens a wait. None changes what a client may ask for, or is told.
QUICK = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.heartbeat.interval.ms": 200,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 200,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 3000,
    "auto.leader.rebalance.enable": False,  # It would undo `move_leader` at an odd moment.
}
_OURS_TO_SET = (
    *("node.id", "broker.id", "process.roles", "listeners", "advertised.listeners"),
    *("controller.listener.names", "controller.quorum.voters", "inter.broker.listener.name"),
    *("controller.quorum.bootstrap.servers", "log.dirs", "log.dir", "metadata.log.dir"),
)


class Ports(NamedTuple):
    client: int
    controller: int | None  # None for a broker that is no voter.
    own: int  # For the brokers and the kit. It is the clients' too, unless that is secured.


def check_settings(given: Mapping[str, object]) -> None:
    if named := [name for name in _OURS_TO_SET if name in given]:
        raise ValueError(f"the test kit sets {', '.join(named)} itself")


def node_settings(
    node_id: int, ports: Mapping[int, Ports], folder: Path, given: Mapping[str, object]
) -> dict[str, str]:
    own, replicas = ports[node_id], min(len(ports), 3)
    voters = [f"{n}@{HOST}:{each.controller}" for n, each in ports.items() if each.controller]
    named = {CLIENT_LISTENER: own.client, OWN_LISTENER: own.own}
    if own.own == own.client:
        named = {"PLAINTEXT": own.client}
    listeners = [f"{name}://{HOST}:{port}" for name, port in named.items()]
    listeners += [f"CONTROLLER://{HOST}:{own.controller}"] if own.controller else []
    return as_text(
        {
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": 2 if replicas == 3 else 1,
            "min.insync.replicas": 2 if replicas == 3 else 1,
            **given,
            "node.id": node_id,
            "process.roles": "broker,controller" if own.controller else "broker",
            "controller.quorum.voters": ",".join(voters),
            "listeners": ",".join(listeners),
            "log.dirs": folder.name,  # Relative, since a comma in the path would split it.
        }
    )


def as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in values.items()}
