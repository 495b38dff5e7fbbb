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


class Parser:
    """Threads may share it. What it holds is keyed by content, so it is never out of date."""

    def __init__(self) -> None:
        self._cached: OrderedDict[Hashable, tuple[Schema, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()
        self._large = threading.Semaphore(_LARGE_AT_ONCE)

    def parse(self, content: Content, find: Find) -> Schema:
        """Raises `InvalidSchema`.

        Where one name is used for two schemas, the first that is met, depth first, has it
        throughout. That is how Confluent's Java client reads an id.
        """
        named: dict[str, Content] = {}
        parsed: dict[str, Schema] = {}  # Each after those that it names.
        needs: dict[str, set[str]] = {}

        def visit(each: Content) -> tuple[Schema, set[str]]:
            needed: set[str] = set()
            for name, subject, number in each.references:
                if name not in named:
                    if len(named) == REFERENCES_MAX:
                        raise InvalidSchema(f"it refers to more than {REFERENCES_MAX} schemas")
                    if (found := find(subject, number)) is None:
                        where = f"version {number} of {subject!r}, which is not there"
                        raise InvalidSchema(f"the reference {name!r} is to {where}")
                    named[name] = found
                    parsed[name], needs[name] = visit(found)
                elif name not in parsed:
                    raise InvalidSchema(f"the reference {name!r} leads back to itself, in a circle")
                needed |= {name, *needs[name]}
            key = each.digest, frozenset((name, named[name].digest) for name in needed)
            references = {name: schema for name, schema in parsed.items() if name in needed}
            return self._parse(key, each, references), needed

        return visit(content)[0]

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
