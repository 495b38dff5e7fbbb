"""Parsing a schema together with all that it refers to, and remembering the result."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext

from . import formats
from .errors import Code, RegistryError
from .formats.schema import InvalidSchema, Schema
from .model import REFERENCES_MAX, Content

Find = Callable[[str, int], Content | None]  # A version of a subject, even a soft-deleted one.

_CACHED_MAX = 2000
_CACHED_SIZE_MAX = 16_000_000  # Characters, and what schemas compile to.
_LARGE_CHARACTERS = 256 * 1024
_LARGE_AT_ONCE = 2  # Each takes some thirty times its size in memory.


def resolve(content: Content, find: Find) -> dict[str, Content]:
    """What each name stands for, after those that it names in turn. Raises `InvalidSchema`.

    Where one name is used for two schemas, the first that is met, depth first, has it
    throughout. That is how Confluent's Java client reads an id.
    """
    met: set[str] = set()
    named: dict[str, Content] = {}

    def visit(each: Content) -> None:
        for name, subject, number in each.references:
            if name in named:
                continue
            if name in met:
                raise InvalidSchema(f"the reference {name!r} leads back to itself, in a circle")
            if len(met) == REFERENCES_MAX:
                raise InvalidSchema(f"it refers to more than {REFERENCES_MAX} schemas")
            if (found := find(subject, number)) is None:
                where = f"version {number} of {subject!r}, which is not there"
                raise InvalidSchema(f"the reference {name!r} is to {where}")
            met.add(name)
            visit(found)
            named[name] = found

    visit(content)
    return named


class Parser:
    """Threads may share it. What it holds is keyed by content, so it is never out of date."""

    def __init__(self) -> None:
        self._cached: OrderedDict[Hashable, tuple[Schema, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()
        self._large = threading.Semaphore(_LARGE_AT_ONCE)

    def parse(self, content: Content, find: Find) -> Schema:
        """Raises `InvalidSchema`."""
        named = resolve(content, find)
        parsed: dict[str, Schema] = {}
        needs: dict[str, set[str]] = {}

        def parse_one(each: Content) -> tuple[Schema, set[str]]:
            needed = {name for it in each.references for name in (it.name, *needs[it.name])}
            key = each.digest, frozenset((name, named[name].digest) for name in needed)
            references = {name: schema for name, schema in parsed.items() if name in needed}
            return self._parse(key, each, references), needed

        for name, each in named.items():
            parsed[name], needs[name] = parse_one(each)
        return parse_one(content)[0]

    def _parse(self, key: Hashable, content: Content, references: Mapping[str, Schema]) -> Schema:
        with self._lock:
            if key in self._cached:
                self._cached.move_to_end(key)
                return self._cached[key][0]
        try:
            with self._large if len(content.text) > _LARGE_CHARACTERS else nullcontext():
                schema = formats.parse(content.type, content.text, references)
        except OSError as error:  # Protobuf's compiler needs a process, and a temporary folder.
            raise RegistryError(Code.STORE, f"Cannot parse a schema here: {error}") from None
        size = schema.compiled_size + sum(len(it.text) for it in (schema, *references.values()))
        with self._lock:
            if key not in self._cached:
                self._cached[key] = schema, size
                self._size += size
            while len(self._cached) > _CACHED_MAX or self._size > _CACHED_SIZE_MAX:
                self._size -= self._cached.popitem(last=False)[1][1]
        return schema
