"""Avro's types as a graph, read from a schema's JSON and written back as Avro for Java does."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from .json_values import ITEM, KEY, Path, dump, shown, where
from .schema import InvalidSchema

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
NO_DEFAULT: Any = object()

_NAME = re.compile(r"[^\W\d]\w*")
_NAMED = ("type", "name", "namespace", "doc", "aliases")
# What each kind gives a meaning to. Anything else is a custom property.
_RESERVED = {
    "record": (*_NAMED, "fields"),
    "enum": (*_NAMED, "symbols", "default"),
    "fixed": (*_NAMED, "size"),
    "array": ("type", "items"),
    "map": ("type", "values"),
}
_OF_JSON_SCHEMA = ("object", "integer", "number")
_FIELD_RESERVED = ("name", "type", "doc", "default", "order", "aliases")


@dataclass(eq=False, repr=False, slots=True)
class Field:
    name: str
    type: "Type"
    doc: str | None
    default: Any
    order: str
    aliases: list[str]
    properties: dict[str, Any]


@dataclass(eq=False, repr=False, slots=True)
class Type:
    kind: str  # A primitive, a key of _RESERVED, or "union".
    properties: dict[str, Any] = field(default_factory=dict)
    name: str = ""  # In full.
    doc: str | None = None
    aliases: list[str] = field(default_factory=list)  # In full.
    is_error: bool = False
    fields: dict[str, Field] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)
    indexes: dict[str, int] = field(default_factory=dict)  # Of symbols, or of branches by label.
    default: str | None = None
    size: int = 0
    members: list["Type"] = field(default_factory=list)  # The branches, or the one type of items.

    @property
    def label(self) -> str:
        """What tells it from the other branches of a union."""
        return self.name or self.kind

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def namespace(self) -> str:
        return self.name.rpartition(".")[0]


def _invalid(path: Path, reason: str) -> InvalidSchema:
    return InvalidSchema(f"{where(path)}: {reason}")


def _full_name(name: str, namespace: str) -> str:
    return (name if "." in name else f"{namespace}.{name}").removeprefix(".")


def _checked_name(name: Any, what: str, path: Path) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        rule = "letters, digits and _, with no digit first"
        raise _invalid(path, f"{what} must be {rule}, and {shown(name)} is not")
    return name


def _required(raw: dict[str, Any], key: str, what: str, path: Path) -> Any:
    if raw.get(key) is None:
        raise _invalid(path, f'{what} has no "{key}"')
    return raw[key]


def _list(raw: dict[str, Any], key: str, what: str, path: Path) -> list[Any]:
    if not isinstance(found := _required(raw, key, what, path), list):
        raise _invalid(path, f'"{key}" must be an array, not {shown(found)}')
    return found


def _aliases(raw: dict[str, Any], path: Path) -> list[str]:
    aliases = raw.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(each, str) for each in aliases):
        raise _invalid(path, '"aliases" must be an array of strings')
    return list(dict.fromkeys(aliases))


def _doc(raw: dict[str, Any]) -> str | None:
    return doc if isinstance(doc := raw.get("doc"), str) else None


class Parser:
    def __init__(self, imported: Mapping[str, Type]) -> None:
        self._imported = imported
        self.defined: dict[str, Type] = {}

    def parse(self, raw: Any, namespace: str = "", path: Path = ()) -> Type:
        if isinstance(raw, str):
            return Type(raw) if raw in PRIMITIVES else self._look_up(raw, namespace, path)
        if isinstance(raw, list):
            return self._union(raw, namespace, path)
        if not isinstance(raw, dict):
            raise _invalid(path, f"a type is a name, an object or an array, not {shown(raw)}")
        spelled = _required(raw, "type", "the type", path)
        if not isinstance(spelled, str):
            raise _invalid(path, f'"type" must be a name here, not {shown(spelled)}')
        kind = "record" if spelled == "error" else spelled
        if kind not in PRIMITIVES and kind not in _RESERVED:
            return self._look_up(kind, namespace, path)
        reserved = _RESERVED.get(kind, ("type",))
        made = Type(kind, {k: v for k, v in raw.items() if k not in reserved})
        made.is_error = spelled == "error"
        if kind in ("array", "map"):
            inner = _required(raw, reserved[1], f"the {kind}", path)
            made.members = [self.parse(inner, namespace, (*path, ITEM if kind == "array" else KEY))]
        elif kind not in PRIMITIVES:
            self._define(made, raw, namespace, path)
        return made

    def _look_up(self, name: str, namespace: str, path: Path) -> Type:
        for each in (_full_name(name, namespace), name):
            if found := self.defined.get(each) or self._imported.get(each):
                return found
        problem = f"the type {shown(name)} is not defined before it or in a reference"
        if name in _OF_JSON_SCHEMA:
            problem += ". If this is a JSON Schema, its schemaType must be JSON"
        raise _invalid(path, problem)

    def _union(self, raw: list[Any], namespace: str, path: Path) -> Type:
        union = Type("union")
        for index, each in enumerate(raw):
            branch = self.parse(each, namespace, path)
            if branch.kind == "union":
                raise _invalid(path, "a union cannot hold a union")
            if union.indexes.setdefault(branch.label, index) != index:
                raise _invalid(path, f"the union has {branch.label} twice")
            union.members.append(branch)
        return union

    def _define(self, made: Type, raw: dict[str, Any], namespace: str, path: Path) -> None:
        name = _required(raw, "name", f"the {made.kind}", path)
        # Namespaces go unchecked, as Avro long left them: schemas in use have hyphens there.
        _checked_name(name.rpartition(".")[2] if isinstance(name, str) else name, "a name", path)
        if raw.get("namespace") is not None:
            namespace = raw["namespace"]
            if not isinstance(namespace, str):
                raise _invalid(path, f'"namespace" must be a string, not {shown(namespace)}')
        made.name, made.doc = _full_name(name, namespace), _doc(raw)
        if len(made.name) > 1000:
            raise _invalid(path, f"the name {shown(made.name)} has more than 1,000 characters")
        if made.name in PRIMITIVES or made.name in _RESERVED:
            raise _invalid(path, f"{made.name} is a type of Avro's own, and cannot be a name")
        if self.defined.setdefault(made.name, made) is not made:
            raise _invalid(path, f"{made.name} is defined twice")
        made.aliases = [_full_name(each, made.namespace) for each in _aliases(raw, path)]
        if made.kind == "record":
            for each in _list(raw, "fields", f"the record {made.name}", path):
                self._add_field(made, each, path)
        elif made.kind == "enum":
            self._add_symbols(made, raw, path)
        else:
            made.size = _required(raw, "size", f"the fixed {made.name}", path)
            if type(made.size) is not int or not 0 <= made.size < 2**31:
                raise _invalid(path, f'"size" must be a count of bytes, not {shown(made.size)}')
        if made.name in self._imported and not same_definition(made, self._imported[made.name]):
            raise _invalid(path, f"{made.name} is defined in another way by a reference")

    def _add_field(self, record: Type, raw: Any, path: Path) -> None:
        if not isinstance(raw, dict):
            raise _invalid(path, f"a field must be an object, not {shown(raw)}")
        name = _checked_name(_required(raw, "name", "a field", path), "a field's name", path)
        path = (*path, name)
        if name in record.fields:
            raise _invalid(path, f"{record.name} has two fields of this name")
        order = raw.get("order", "ascending")
        if not isinstance(order, str) or order.lower() not in ("ascending", "descending", "ignore"):
            raise _invalid(path, '"order" must be ascending, descending or ignore')
        record.fields[name] = Field(
            name=name,
            type=self.parse(_required(raw, "type", "the field", path), record.namespace, path),
            doc=_doc(raw),
            default=raw.get("default", NO_DEFAULT),
            order=order.lower(),
            aliases=_aliases(raw, path),
            properties={k: v for k, v in raw.items() if k not in _FIELD_RESERVED},
        )

    def _add_symbols(self, enum: Type, raw: dict[str, Any], path: Path) -> None:
        enum.symbols = _list(raw, "symbols", f"the enum {enum.name}", path)
        for index, symbol in enumerate(enum.symbols):
            if enum.indexes.setdefault(_checked_name(symbol, "a symbol", path), index) != index:
                raise _invalid(path, f"{enum.name} has the symbol {symbol} twice")
        enum.default = raw.get("default")
        if enum.default is not None and enum.default not in enum.symbols:
            raise _invalid(path, f"the default {shown(enum.default)} is no symbol of {enum.name}")


def same_definition(one: Type, other: Type) -> bool:
    """The named types inside them are compared by name, since each is checked in its turn."""
    return one is other or _definition(one) == _definition(other)


def _definition(named: Type) -> str:
    return dump(Printer(None, only={named.name}, sort=True).print(named))


class Printer:
    """Gives the JSON that Avro for Java gives, which is what Confluent's registry stores."""

    def __init__(
        self, known: Container[str] | None, *, only: set[str] | None = None, sort: bool = False
    ) -> None:
        self._known = known  # All the names that a reader of the JSON may have. None is any.
        self._only = only  # The names to define. The others are just named.
        self._sort = sort
        self._printed: set[str] = set()

    def print(self, of: Type, namespace: str = "") -> Any:
        if of.kind == "union":
            return [self.print(each, namespace) for each in of.members]
        if of.name:
            if of.name in self._printed or (self._only is not None and of.name not in self._only):
                return self._name(of, namespace)
            self._printed.add(of.name)
            return self._named(of, namespace)
        out: dict[str, Any] = {"type": of.kind}
        if of.members:
            out[_RESERVED[of.kind][1]] = self.print(of.members[0], namespace)
        return out | self._ordered(of.properties) if of.members or of.properties else of.kind

    def _name(self, of: Type, namespace: str) -> str:
        """The shortest that cannot be taken for another type."""
        if of.namespace == namespace:
            return of.name if of.short_name in PRIMITIVES else of.short_name
        if not of.namespace and (self._known is None or f"{namespace}.{of.name}" in self._known):
            return f".{of.name}"
        return of.name

    def _named(self, of: Type, namespace: str) -> dict[str, Any]:
        out: dict[str, Any] = {"type": "error" if of.is_error else of.kind, "name": of.short_name}
        if of.namespace != namespace:
            out["namespace"] = of.namespace
        if of.doc is not None:
            out["doc"] = of.doc
        if of.kind == "record":
            out["fields"] = [self._field(each, of.namespace) for each in of.fields.values()]
        elif of.kind == "fixed":
            out["size"] = of.size
        else:
            out["symbols"] = of.symbols
            if of.default is not None:
                out["default"] = of.default
        out |= self._ordered(of.properties)
        if of.aliases:
            aliases = sorted(of.aliases) if self._sort else of.aliases
            out["aliases"] = [_alias(each, of.namespace) for each in dict.fromkeys(aliases)]
        return out

    def _field(self, of: Field, namespace: str) -> dict[str, Any]:
        out = {"name": of.name, "type": self.print(of.type, namespace)}
        if of.doc is not None:
            out["doc"] = of.doc
        if of.default is not NO_DEFAULT:
            out["default"] = self._ordered(of.default)
        if of.order != "ascending":
            out["order"] = of.order
        if of.aliases:
            out["aliases"] = sorted(of.aliases) if self._sort else of.aliases
        return out | self._ordered(of.properties)

    def _ordered(self, value: Any) -> Any:
        if self._sort and isinstance(value, dict):
            return {key: self._ordered(value[key]) for key in sorted(value)}
        if self._sort and isinstance(value, list):
            return [self._ordered(each) for each in value]
        return value


def _alias(full_name: str, namespace: str) -> str:
    space, _, short = full_name.rpartition(".")
    return short if space == namespace else f"{space}.{short}"
