"""What the options of `ottla acl` mean: rules to create, or a filter over those that exist."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from itertools import product

from ..protocol.acls import (
    EVERYONE,
    OPERATIONS,
    WILDCARD,
    Acl,
    Operation,
    Pattern,
    Permission,
    Resource,
    network_of,
)
from .arguments import check_string, check_topic_names
from .errors import CommandFailed

# As kafka-acls.sh has them.
_OF_PRODUCER = {
    Resource.TOPIC: (Operation.WRITE, Operation.DESCRIBE, Operation.CREATE),
    Resource.TRANSACTIONAL_ID: (Operation.WRITE, Operation.DESCRIBE),
}
_OF_CONSUMER = {
    Resource.TOPIC: (Operation.READ, Operation.DESCRIBE),
    Resource.GROUP: (Operation.READ,),
}
_POSSIBLE = {
    **OPERATIONS,
    Resource.TRANSACTIONAL_ID: (Operation.WRITE, Operation.DESCRIBE, Operation.TWO_PHASE_COMMIT),
}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """In a filter, what is left empty matches anything."""

    principals: Sequence[str]
    resources: Sequence[tuple[Resource, str]]
    operations: Sequence[Operation]
    hosts: Sequence[str]
    producer: bool
    consumer: bool
    prefix: bool
    deny: bool

    def check_creatable(self) -> None:
        if not self.principals:
            raise CommandFailed("say whom it is for, with --user or --principal")
        if not self.resources:
            raise CommandFailed("give --topic, --group, --transactional-id or --cluster")
        if not self._names_operations:
            raise CommandFailed("give --operation, --producer or --consumer")
        kinds = {kind for kind, _ in self.resources}
        if (self.producer or self.consumer) and Resource.TOPIC not in kinds:
            raise CommandFailed("--producer and --consumer need a --topic")
        for operation in self.operations:
            if not any(operation in self._operations_on(kind) for kind in kinds):
                where = " or ".join(sorted(map(word, kinds)))
                raise CommandFailed(f"{word(operation)} is not an operation on a {where}")
        for kind, name in self.resources:
            if not self._operations_on(kind):
                raise CommandFailed(f"none of these operations is one on a {word(kind)}")
            if WILDCARD in name and (self.prefix or name != WILDCARD):
                advice = "give '*' alone for every name, or the beginning of a name with --prefix"
                raise CommandFailed(f"{name!r} is no pattern; {advice}")
            if kind is Resource.TOPIC and name != WILDCARD:
                check_topic_names([name])

    def rules(self) -> list[Acl]:
        """Those that `create` makes."""
        return sorted(
            {
                Acl(
                    principal=principal,
                    resource=kind,
                    name=name,
                    pattern=self._pattern_of(kind),
                    permission=Permission.DENY if self.deny else Permission.ALLOW,
                    operation=operation,
                    host=host,
                )
                for principal, host in product(self.principals, self.hosts or [WILDCARD])
                for kind, name in self.resources
                for operation in self._operations_on(kind)
            }
        )

    def matches(self, rule: Acl) -> bool:
        return (
            _among(rule.principal, self.principals)
            and _among((rule.resource, rule.name), self.resources)
            and _among(rule.host, self.hosts)
            and (not self.prefix or rule.pattern == self._pattern_of(rule.resource))
            and (not self.deny or rule.permission == Permission.DENY)
            and (not self._names_operations or rule.operation in self._asked_on(rule.resource))
        )

    def is_covered_by(self, rule: Acl) -> bool:
        """Like `matches`, but a wildcard, a prefix and `all` count for what they stand for."""
        operations = self._asked_on(rule.resource)
        return (
            (_among(rule.principal, self.principals) or rule.principal == EVERYONE)
            and (not self.resources or any(_covers(rule, *each) for each in self.resources))
            and (_among(rule.host, self.hosts) or rule.host == WILDCARD)
            and (not self.deny or rule.permission == Permission.DENY)
            and (not self._names_operations or rule.operation in (*operations, Operation.ALL))
        )

    @property
    def _names_operations(self) -> bool:
        return bool(self.operations or self.producer or self.consumer)

    def _pattern_of(self, kind: int) -> Pattern:
        return Pattern.PREFIXED if self.prefix and kind != Resource.CLUSTER else Pattern.LITERAL

    def _asked_on(self, kind: int) -> set[Operation]:
        roles = [_OF_PRODUCER] * self.producer + [_OF_CONSUMER] * self.consumer
        implied = (each for role in roles for on in role if on == kind for each in role[on])
        return {*self.operations, *implied}

    def _operations_on(self, kind: Resource) -> set[Operation]:
        return self._asked_on(kind) & {Operation.ALL, *_POSSIBLE[kind]}


def word(member: IntEnum) -> str:
    return member.name.lower().replace("_", "-")


def parse_operations(lists: Iterable[str]) -> list[Operation]:
    """`DescribeConfigs`, `DESCRIBE_CONFIGS` and `describe-configs` are all the same."""
    known = sorted({Operation.ALL, *(each for of_kind in _POSSIBLE.values() for each in of_kind)})
    by_letters = {word(each).replace("-", ""): each for each in known}
    found: list[Operation] = []
    for text in (each.strip() for listed in lists for each in listed.split(",")):
        if (letters := re.sub("[-_]", "", text.lower())) not in by_letters:
            words = list(map(word, known))
            near = get_close_matches(letters, words, 1)
            hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(words)}"
            raise CommandFailed(f"{text!r} is not an operation; {hint}")
        found.append(by_letters[letters])
    return found


def parse_principals(users: Sequence[str], principals: Sequence[str]) -> list[str]:
    for user in users:
        if user.startswith("User:"):
            raise CommandFailed(f"--user takes a name alone; for {user!r}, use --principal")
    every = [*(f"User:{user}" for user in users), *principals]
    for principal in every:
        check_string(principal, "a principal")
        kind, _, name = principal.partition(":")
        if not kind or not name:
            raise CommandFailed(f"principal {principal!r} is not TYPE:NAME, as User:ann is")
        if kind != "User" and kind.lower() == "user":
            raise CommandFailed(f"principal {principal!r} would match nobody; write User:{name}")
    return every


def parse_host(text: str) -> str:
    """A broker compares a rule's host with the client's address, as Java writes that."""
    if text == WILDCARD:
        return text
    if (network := network_of(text)) is None:
        raise CommandFailed(f"--host {text!r} is not an IP address or a CIDR block")
    if "/" in text or network.version == 4:
        return text
    return ":".join(f"{int(each, 16):x}" for each in network.network_address.exploded.split(":"))


def _among(value: object, wanted: Sequence[object]) -> bool:
    return not wanted or value in wanted


def _covers(rule: Acl, kind: Resource, name: str) -> bool:
    return rule.resource == kind and rule.applies_to(name)
