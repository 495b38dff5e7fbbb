"""`Cluster`: brokers for a test, and all that a test can do to them."""

from itertools import count
from typing import TYPE_CHECKING, Any

from ..protocol.errors import Error
from ..protocol.topics import GROUP_METADATA_TOPIC, TRANSACTION_STATE_TOPIC, coordinating_partition
from .access import Access
from .base import PATIENCE_S
from .errors import BrokerError
from .faults import Fault
from .helpers import Helpers
from .processes import Broker
from .waiting import wait_for

if TYPE_CHECKING:
    from .aio import AsyncCluster

_fault_numbers = count()


class Cluster(Helpers, Access):
    """Real brokers, each in a process of its own, on free ports of this machine's loopback."""

    @property
    def aio(self) -> "AsyncCluster":
        """The same methods to `await`, so that waiting does not block the code under test."""
        from .aio import AsyncCluster  # It is made from this class.

        return AsyncCluster(self)

    # Who leads

    def leader(self, topic: str, partition: int = 0) -> int:
        """The broker that leads it. If that one has been struck, wait for its successor."""
        __tracebackhide__ = True

        def leaders() -> set[int]:
            return {each.ask("leader", topic=topic, index=partition) for each in self._well()}

        (leader,) = wait_for(
            leaders,
            lambda found: len(found) == 1 and found <= {each.id for each in self._well()},
            lambda found: f"{topic}-{partition} has no leader that is well; brokers say {found}.",
            PATIENCE_S,
        )
        return leader

    def coordinator(self, name: str, *, transactional: bool = False) -> int:
        """The broker that coordinates a group, or a transactional id."""
        return self.leader(*self._coordinating(name, transactional))

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """Hand the lead to an in-sync replica, by default the next. Return which."""
        self.leader(topic, partition)
        self._have_controller("move_leader", topic=topic, index=partition, to=to)
        return self.leader(topic, partition)

    def move_coordinator(
        self, name: str, *, to: int | None = None, transactional: bool = False
    ) -> int:
        return self.move_leader(*self._coordinating(name, transactional), to=to)

    # Processes and links

    def kill(self, broker: int | None = None) -> None:
        """As `kill -9` does. Its data stays."""
        self._broker(broker).kill()

    def stop(self, broker: int | None = None) -> None:
        """As SIGTERM does: it hands over its partitions first."""
        self._broker(broker).stop()

    def restart(self, broker: int | None = None) -> None:
        """Stop it if it runs, and start it on the same data and ports."""
        it = self._broker(broker)
        voters = [each for each in self._all() if each.ports.controller]
        if 2 * sum(each is it or each.is_well for each in voters) <= len(voters):
            raise BrokerError(f"broker {it.id} would wait for a quorum; heal() starts all at once")
        it.stop()
        it.is_isolated = False
        self._tell_of_isolation()
        self._launch([it])
        self._tell_of_isolation()

    def pause(self, broker: int | None = None) -> None:
        """As SIGSTOP does, or a long garbage collection: connections stay open, and silent."""
        self._broker(broker).pause()

    def resume(self, broker: int | None = None) -> None:
        self._broker(broker).resume()
        self._tell_of_isolation()

    def isolate(self, broker: int) -> None:
        """Cut it off from the other brokers. Clients still reach it."""
        self._broker(broker).is_isolated = True
        self._tell_of_isolation()

    def heal(self) -> None:
        """End every fault, and wait until all brokers run and all replicas are in sync."""
        __tracebackhide__ = True
        self._end_faults()
        self._until_whole()

    def reset(self) -> None:
        """End every fault, and delete all topics, groups, transactions and changed settings.

        ACLs and quotas go too, and the users are again those of the start.
        """
        __tracebackhide__ = True
        self._end_faults()
        self._have_controller("delete_everything")
        self._give_passwords()
        self._until_whole()
        for broker in self._all():
            broker.forget_log()

    # Requests

    def fail(
        self, request: str, error: str, *, times: int | None = 1, broker: int | None = None
    ) -> Fault:
        """Answer the next requests of a kind with an error, and do not carry them out."""
        if error not in Error.__members__ or not Error[error]:
            raise ValueError(f"{error!r} is not the name of an error, as NOT_ENOUGH_REPLICAS is")
        return self._add_fault(request, times, broker, error=Error[error])

    def delay(
        self, request: str, seconds: float, *, times: int | None = 1, broker: int | None = None
    ) -> Fault:
        """Carry out the next requests of a kind, and hold back their replies."""
        if seconds < 0:
            raise ValueError(f"a delay cannot be {seconds} s")
        return self._add_fault(request, times, broker, delay_ms=round(1000 * seconds))

    def drop_reply(
        self, request: str, *, times: int | None = 1, broker: int | None = None
    ) -> Fault:
        """Carry out the next requests of a kind, and hang up in place of answering."""
        return self._add_fault(request, times, broker, drops_reply=True)

    # What would otherwise happen in its own time

    def rebalance(self, group: str) -> None:
        """Have the members of a classic group join again."""
        self._broker(self.coordinator(group)).ask("rebalance", group=group)

    def compact(self, topic: str) -> None:
        """Roll and compact its logs. A tombstone goes at a later call, `delete.retention.ms` on."""
        for broker in self._well():
            broker.ask("compact", topic=topic)

    def apply_retention(self) -> None:
        """Delete the segments that are over their topic's `retention.ms` or `retention.bytes`."""
        for broker in self._well():
            broker.ask("apply_retention")

    def _coordinating(self, name: str, transactional: bool) -> tuple[str, int]:
        topic = TRANSACTION_STATE_TOPIC if transactional else GROUP_METADATA_TOPIC
        counts = [each.ask("ensure_topic", topic=topic) for each in self._well()]
        return topic, coordinating_partition(name, counts[0])

    def _answering(self) -> list[Broker]:
        return [each for each in self._all() if each.is_running and not each.is_paused]

    def _tell_of_isolation(self) -> None:
        for broker in self._answering():
            others = [each for each in self._all() if each is not broker]
            unreachable = [each for each in others if each.is_isolated or broker.is_isolated]
            broker.ask("block", ports=[port for each in unreachable for port in each.ports if port])

    def _end_faults(self) -> None:
        for broker in self._all():
            broker.resume()
            broker.is_isolated = False
        for broker in self._answering():
            broker.ask("end_faults")
        self._launch([each for each in self._all() if not each.is_running])

    def _add_fault(self, request: str, times: int | None, broker: int | None, **what: Any) -> Fault:
        __tracebackhide__ = True
        if times is not None and times < 1:
            raise ValueError(f"times must be 1 or more, or None for no end, not {times}")
        wanted = self._all() if broker is None else [self._broker(broker)]
        if not (chosen := [each for each in wanted if each in self._answering()]):
            raise BrokerError("a broker that is down or paused cannot be given a fault")
        counter = self._folder / f"fault-{next(_fault_numbers)}"
        fault = Fault(request, times, counter)
        for each in chosen:
            each.ask("add_fault", request=request, times=times, counter=str(counter), **what)
        return fault
