"""The ACLs of an image, indexed so that no question about a resource reads them all."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from ...protocol.acls import ANY, WILDCARD, Acl, AclFilter, Pattern
from ...protocol.ids import Uuid
from .records import AccessControlEntryRecord

ByPrincipal = Mapping[str, Collection[Acl]]


class Acls:
    def __init__(self) -> None:
        self.ids: dict[Acl, Uuid] = {}
        self.changes = 0  # Rises with each, so that what was derived from them can be dropped.
        self._by_id: dict[Uuid, Acl] = {}
        self._by_principal: dict[str, dict[Acl, None]] = {}
        # By the kind of resource, the kind of pattern and the name, and then by principal.
        self._by_pattern: dict[tuple[int, int, str], dict[str, dict[Acl, None]]] = {}
        self._prefix_lengths: Counter[int] = Counter()

    def about(self, resource: int, name: str) -> list[ByPrincipal]:
        """The ACLs of each pattern that covers a resource."""
        patterns = [(resource, Pattern.LITERAL, name), (resource, Pattern.LITERAL, WILDCARD)]
        lengths = (each for each in self._prefix_lengths if each <= len(name))
        patterns += ((resource, Pattern.PREFIXED, name[:each]) for each in lengths)
        return [self._by_pattern[each] for each in patterns if each in self._by_pattern]

    def of(self, principal: str) -> Collection[Acl]:
        return self._by_principal.get(principal, ())

    def candidates(self, wanted: AclFilter) -> Collection[Acl]:
        """All that a filter matches, among as few others as the indexes allow."""
        if wanted.resource == ANY or wanted.name is None or wanted.pattern not in tuple(Pattern):
            return self.ids if wanted.principal is None else self.of(wanted.principal)
        found = self._by_pattern.get((wanted.resource, wanted.pattern, wanted.name), {})
        if wanted.principal is not None:
            return found.get(wanted.principal, ())
        return [acl for acls in found.values() for acl in acls]

    def add(self, record: AccessControlEntryRecord) -> None:
        acl = Acl(
            record.resource_type,
            record.resource_name,
            record.pattern_type,
            record.principal,
            record.host,
            record.operation,
            record.permission_type,
        )
        self._add(record.id, acl)

    def remove(self, acl_id: Uuid) -> None:
        acl = self._by_id.pop(acl_id)
        del self.ids[acl]
        pattern = acl.resource, acl.pattern, acl.name
        for index in self._by_principal, self._by_pattern[pattern]:
            del index[acl.principal][acl]
            if not index[acl.principal]:
                del index[acl.principal]
        if not self._by_pattern[pattern]:
            del self._by_pattern[pattern]
        if acl.pattern == Pattern.PREFIXED:
            self._prefix_lengths[len(acl.name)] -= 1
            if not self._prefix_lengths[len(acl.name)]:
                del self._prefix_lengths[len(acl.name)]
        self.changes += 1

    def take_content(self, other: "Acls") -> None:
        for acl_id in self._by_id.keys() - other._by_id.keys():
            self.remove(acl_id)
        for acl_id, acl in other._by_id.items():
            if acl_id not in self._by_id:
                self._add(acl_id, acl)

    def records(self) -> Iterator[AccessControlEntryRecord]:
        return (acl_record(acl_id, acl) for acl_id, acl in self._by_id.items())

    def _add(self, acl_id: Uuid, acl: Acl) -> None:
        self._by_id[acl_id], self.ids[acl] = acl, acl_id
        of_pattern = self._by_pattern.setdefault((acl.resource, acl.pattern, acl.name), {})
        for index in self._by_principal, of_pattern:
            index.setdefault(acl.principal, {})[acl] = None
        if acl.pattern == Pattern.PREFIXED:
            self._prefix_lengths[len(acl.name)] += 1
        self.changes += 1


def acl_record(acl_id: Uuid, acl: Acl) -> AccessControlEntryRecord:
    return AccessControlEntryRecord(
        id=acl_id,
        resource_type=acl.resource,
        resource_name=acl.name,
        pattern_type=acl.pattern,
        principal=acl.principal,
        host=acl.host,
        operation=acl.operation,
        permission_type=acl.permission,
    )
