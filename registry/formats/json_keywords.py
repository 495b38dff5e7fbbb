"""Checks the keywords of a JSON Schema, in any draft from 4 to 2020-12, and builds its graph."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from .json_documents import ANY_DRAFT, Document, Place, dynamic_anchor, resolve
from .json_nodes import (
    ANYTHING,
    KINDS,
    NOTHING,
    NUMBERS,
    Bound,
    Condition,
    Node,
    Span,
    exact,
    identity,
    kind_of,
)
from .json_patterns import Pattern
from .json_values import shown
from .schema import InvalidSchema

_NODES_MAX = 50_000
_NODE_SIZE = 20  # In characters. Dynamic scopes make many nodes of little text.
_DYNAMIC_ANCHORS_MAX = 100
_PATTERNS_MAX = 1000
_PATTERN_INSTRUCTIONS_MAX = 1_000_000
_TYPES = {kind: frozenset((kind,)) for kind in KINDS if kind != "fraction"} | {"number": NUMBERS}
_JUST_REF = {"$ref", "$schema", "$id", "$defs", "definitions", "title", "description"}
# The draft that brought each keyword. In an earlier one it means nothing.
_SINCE = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"), 2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), 2020),
}


def _is_number(value: Any) -> bool:
    return kind_of(value) in NUMBERS


def _is_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_type(value: Any) -> bool:
    names = value if isinstance(value, list) else [value]
    return _is_strings(names) and bool(names) and all(each in _TYPES for each in names)


_RULES: list[tuple[str, str, Callable[[Any], bool]]] = [
    ("type", f"one or more of {', '.join(_TYPES)}", _is_type),
    ("minimum maximum", "a number", _is_number),
    ("exclusiveMinimum exclusiveMaximum", "a number", lambda v: isinstance(v, int | float)),
    ("multipleOf", "a number above 0", lambda v: _is_number(v) and v > 0),
    (
        "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties",
        "a count",
        lambda v: kind_of(v) == "integer" and v >= 0,
    ),
    ("pattern $ref $dynamicRef $recursiveRef", "a string", lambda v: isinstance(v, str)),
    ("uniqueItems", "true or false", lambda v: isinstance(v, bool)),
    ("required", "an array of strings", _is_strings),
    ("enum prefixItems", "an array", lambda v: isinstance(v, list)),
    ("allOf anyOf oneOf", "an array of schemas", lambda v: isinstance(v, list) and bool(v)),
    (
        "properties patternProperties dependencies dependentSchemas $defs definitions",
        "an object",
        lambda v: isinstance(v, dict),
    ),
    (
        "dependentRequired",
        "an object of arrays of strings",
        lambda v: isinstance(v, dict) and all(map(_is_strings, v.values())),
    ),
]
_SHAPES = {key: (wanted, fits) for keys, wanted, fits in _RULES for key in keys.split()}


def build(document: Document) -> tuple[Node, int]:
    """Return the root, and its `compiled_size`."""
    builder = _Builder(document)
    return builder.run(), builder.size


class _Builder:
    """Each schema becomes one node for each dynamic scope, however many paths lead to it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._nodes: dict[tuple[int, int], Node] = {}
        self._scopes: list[dict[str, Place]] = [{}]
        self._scope_after: dict[tuple[int, Document, str], int] = {}
        self._places: dict[Node, Place] = {}
        self._aliases: dict[Node, Node] = {}
        self._unfilled: list[Node] = []
        self._patterns: dict[str, Pattern] = {}
        self._pattern_instructions = 0
        self._targets: dict[tuple[Document, str, str], Place] = {}

    @property
    def size(self) -> int:
        return len(self._nodes) * _NODE_SIZE + self._pattern_instructions

    def run(self) -> Node:
        root = self._node(self._document.root)
        while self._unfilled:
            node = self._unfilled.pop()
            self._fill(node, self._places[node])
        try:
            TopologicalSorter({node: list(node.in_place()) for node in self._places}).prepare()
        except CycleError as error:
            place = self._places[error.args[1][0]]
            raise place.invalid("a $ref leads back here with no property or item between") from None
        return root

    def _node(self, place: Place) -> Node:
        """A schema that is just a `$ref` is its target, so that it adds no depth to any work."""
        passed: set[Node] = set()
        node = self._own_node(place := self._entered(place))
        while node not in self._aliases and node not in passed and _is_just_ref(place.raw):
            passed.add(node)
            place = self._entered(self._target(place, "$ref"))
            node = self._own_node(place)
        node = self._aliases.get(node, node)
        self._aliases.update(dict.fromkeys(passed, node))
        return node

    def _own_node(self, place: Place) -> Node:
        if isinstance(place.raw, bool):
            return ANYTHING if place.raw else NOTHING
        if not isinstance(place.raw, dict):
            raise place.invalid(f"a schema is an object or a boolean, not {shown(place.raw)}")
        key = id(place.raw), place.scope
        if key not in self._nodes:
            if len(self._nodes) == _NODES_MAX:
                raise InvalidSchema(f"it has more than {_NODES_MAX:,} subschemas")
            node = self._nodes[key] = Node()
            self._places[node] = place
            self._unfilled.append(node)
        return self._nodes[key]

    def _entered(self, place: Place) -> Place:
        """With the dynamic anchors of its resource in scope, unless outer ones have their names."""
        anchors = place.document.dynamic_anchors.get(place.base)
        if not anchors or anchors.keys() <= self._scopes[place.scope].keys():
            return place
        key = place.scope, place.document, place.base
        if key not in self._scope_after:
            self._scope_after[key] = len(self._scopes)
            self._scopes.append(anchors | self._scopes[place.scope])
            if len(self._scopes[-1]) > _DYNAMIC_ANCHORS_MAX:
                raise place.invalid(
                    f"more than {_DYNAMIC_ANCHORS_MAX} dynamic anchors are in scope"
                )
        return place._replace(scope=self._scope_after[key])

    def _fill(self, node: Node, place: Place) -> None:
        node.has_default = "default" in place.raw
        raw, draft = place.raw, place.document.draft
        if place.document.hides_siblings(raw):
            raw = {"$ref": raw["$ref"]}
        elif draft != ANY_DRAFT:
            raw = {key: value for key, value in raw.items() if _SINCE.get(key, 0) <= draft}
        for key, value in raw.items():
            if key in _SHAPES and not _SHAPES[key][1](value):
                raise place.invalid(f'"{key}" must be {_SHAPES[key][0]}, not {shown(value)}')
        place = place._replace(raw=raw)
        self._scalars(node, place)
        self._arrays(node, place)
        self._objects(node, place)
        self._combinators(node, place)
        for key in "$defs", "definitions":  # Unused ones too, which another schema may refer to.
            self._by_name(place, key)

    def _one(self, place: Place, key: str) -> Node | None:
        return self._node(place.child(key)) if key in place.raw else None

    def _many(self, place: Place, key: str) -> tuple[Node, ...]:
        return tuple(self._node(place.child(key, i)) for i in range(len(place.raw.get(key, ()))))

    def _by_name(self, place: Place, key: str) -> dict[str, Node]:
        return {name: self._node(place.child(key, name)) for name in place.raw.get(key, ())}

    def _pattern(self, place: Place, source: str) -> Pattern:
        if source not in self._patterns:
            try:
                pattern = self._patterns[source] = Pattern(source)
            except ValueError as error:
                raise place.invalid(f"the pattern {shown(source)} is malformed: {error}") from None
            self._pattern_instructions += pattern.size
            too_many = len(self._patterns) > _PATTERNS_MAX
            if too_many or self._pattern_instructions > _PATTERN_INSTRUCTIONS_MAX:
                raise place.invalid("the schema's patterns are too many or too large")
        return self._patterns[source]

    def _scalars(self, node: Node, place: Place) -> None:
        raw = place.raw
        if "type" in raw:
            names = raw["type"] if isinstance(raw["type"], list) else [raw["type"]]
            node.kinds = frozenset(kind for each in names for kind in _TYPES[each])
        if "enum" in raw:
            node.values = {identity(each): each for each in raw["enum"]}
        if "const" in raw:
            key = identity(raw["const"])
            node.values = {key: raw["const"]} if node.values is None or key in node.values else {}
        node.minimum = _bound(raw.get("minimum"), raw.get("exclusiveMinimum"), 1)
        node.maximum = _bound(raw.get("maximum"), raw.get("exclusiveMaximum"), -1)
        if "multipleOf" in raw:
            node.multiple_of = exact(raw["multipleOf"])
        node.length = _span(raw, "Length")
        if "pattern" in raw:
            node.pattern = self._pattern(place, raw["pattern"])

    def _arrays(self, node: Node, place: Place) -> None:
        raw = place.raw
        if isinstance(raw.get("items"), list):
            node.prefix, node.items = (
                self._many(place, "items"),
                self._one(place, "additionalItems"),
            )
        else:
            node.prefix, node.items = self._many(place, "prefixItems"), self._one(place, "items")
        node.item_count = _span(raw, "Items")
        node.unique = raw.get("uniqueItems", False)
        node.contains = self._one(place, "contains")
        node.contains_count = _span(raw, "Contains", least=1)
        node.unevaluated_items = self._one(place, "unevaluatedItems")

    def _objects(self, node: Node, place: Place) -> None:
        raw = place.raw
        node.property_count = _span(raw, "Properties")
        node.properties = self._by_name(place, "properties")
        for source, each in self._by_name(place, "patternProperties").items():
            node.patterned[self._pattern(place, source)] = each
        node.additional = self._one(place, "additionalProperties")
        node.names = self._one(place, "propertyNames")
        node.required = tuple(dict.fromkeys(raw.get("required", ())))
        node.dependent_required = {k: tuple(v) for k, v in raw.get("dependentRequired", {}).items()}
        node.dependent_schemas = self._by_name(place, "dependentSchemas")
        for name, needs in raw.get("dependencies", {}).items():
            if _is_strings(needs):
                node.dependent_required[name] = (*node.dependent_required.get(name, ()), *needs)
            else:
                node.dependent_schemas.setdefault(
                    name, self._node(place.child("dependencies", name))
                )
        node.unevaluated_properties = self._one(place, "unevaluatedProperties")

    def _combinators(self, node: Node, place: Place) -> None:
        keys = [key for key in ("$ref", "$dynamicRef", "$recursiveRef") if key in place.raw]
        targets = [self._node(self._target(place, key)) for key in keys]
        node.all_of = (*targets, *self._many(place, "allOf"))
        node.any_of = self._many(place, "anyOf")
        node.one_of = self._many(place, "oneOf")
        node.negated = self._one(place, "not")
        if test := self._one(place, "if"):
            then, otherwise = self._one(place, "then"), self._one(place, "else")
            node.condition = Condition(test, then or ANYTHING, otherwise or ANYTHING)

    def _target(self, place: Place, key: str) -> Place:
        reference = place.raw[key]
        known = (place.document, place.base, reference)
        if known not in self._targets:
            self._targets[known] = resolve(place, reference)
        target, name = self._targets[known], reference.partition("#")[2]
        if key != "$ref" and dynamic_anchor(target.raw) == name:
            target = self._scopes[place.scope].get(name, target)
        return target._replace(scope=place.scope)


def _is_just_ref(raw: Any) -> bool:
    return isinstance(raw, dict) and isinstance(raw.get("$ref"), str) and raw.keys() <= _JUST_REF


def _span(raw: dict[str, Any], what: str, least: int = 0) -> Span:
    return Span(int(raw.get(f"min{what}", least)), raw.get(f"max{what}", Span().most))


def _bound(inclusive: Any, exclusive: Any, sign: int) -> Bound | None:
    """The tighter of the two. In draft 4, `exclusive` is a boolean about the other."""
    bounds = [] if inclusive is None else [Bound(inclusive, exclusive is True)]
    if exclusive is not None and not isinstance(exclusive, bool):
        bounds.append(Bound(exclusive, True))
    return max(bounds, key=lambda each: each.tightness(sign), default=None)
