"""Avro's text, references and values."""

import json
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ottla.registry.formats import parse
from ottla.registry.formats.schema import InvalidSchema, Mismatch


def schema(raw, **references):
    return parse("AVRO", json.dumps(raw), references)


def record(name="R", /, **fields):
    fields = [{"name": key, "type": of} for key, of in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def logical(name, of="long", **more):
    return {"type": of, "logicalType": name, **more}


def array(of):
    return {"type": "array", "items": of}


def long(number):
    return schema("long").encode(number)


PRICE = logical("decimal", "bytes", precision=6, scale=2)
ENUM = {"type": "enum", "name": "E", "symbols": ["A", "B"]}
FIXED = {"type": "fixed", "name": "F", "size": 2}
MAP = {"type": "map", "values": "int"}
ID = "123e4567-e89b-12d3-a456-426614174000"
LIST = record("L", next=["null", "L"])


def test_the_text_is_compact_in_javas_order_and_loses_nothing():
    text = """{ // As in an .avsc file.
      "z": 1.10, "aliases": ["shop.Sale", "old.Order"], "doc": "é // /* */", "name": "shop.Order",
      "fields": [
        {"pii": true, "aliases": ["b", "a"], "order": "ignore", "default": null, "doc": "d",
         "type": ["null", {"type": "string"}], "name": "note"},
        {"name": "at", "type": {"logicalType": "date", "type": "int"}, "order": "ascending"},
        {"name": "e", "type": {"default": "A", "symbols": ["A"], "type": "enum", "name": "shop.E"}},
        {"name": "f", "type": {"size": 1, "type": "fixed", "name": "F", "namespace": ""}},
        {"name": "m", "type": {"values": "shop.E", "type": "map"}} /* the last */
      ], "type": "record", "a": {"y": 1, "x": 2}}"""
    expected = (
        '{"type":"record","name":"Order","namespace":"shop","doc":"é // /* */","fields":['
        '{"name":"note","type":["null","string"],"doc":"d","default":null,"order":"ignore",'
        '"aliases":["b","a"],"pii":true},'
        '{"name":"at","type":{"type":"int","logicalType":"date"}},'
        '{"name":"e","type":{"type":"enum","name":"E","symbols":["A"],"default":"A"}},'
        '{"name":"f","type":{"type":"fixed","name":"F","namespace":"","size":1}},'
        '{"name":"m","type":{"type":"map","values":"E"}}],'
        '"z":1.10,"a":{"y":1,"x":2},"aliases":["Sale","old.Order"]}'
    )
    parsed = parse("AVRO", text, {})
    assert parsed.text == parse("AVRO", expected, {}).text == expected
    assert parsed.normalized == expected.replace('["b","a"]', '["a","b"]').replace(
        '"z":1.10,"a":{"y":1,"x":2},"aliases":["Sale","old.Order"]',
        '"a":{"x":2,"y":1},"z":1.10,"aliases":["old.Order","Sale"]',
    )
    assert schema({"type": "string"}).text == '"string"'


def test_references_are_named_in_the_text_and_defined_when_resolved():
    money = schema(record("pay.Money", cents="long"))
    line = schema(record("shop.Line", price="pay.Money"), money=money)
    order = schema(record("shop.Order", line="shop.Line", tip="pay.Money"), money=money, line=line)
    assert '{"name":"line","type":"Line"},{"name":"tip","type":"pay.Money"}' in order.text
    value = {"line": {"price": {"cents": 1}}, "tip": {"cents": 2}}
    assert parse("AVRO", order.render("resolved"), {}).decode(order.encode(value)) == value
    assert schema(["pay.Money", "shop.Line"], line=line).text == '["pay.Money","shop.Line"]'


def test_the_text_never_turns_a_name_into_another_type():
    def fixed(name, size):
        return {"type": "fixed", "name": name, "size": size}

    given = schema(
        record("x.R", a=fixed("long", 1), b="x.long", c=fixed(".F", 2), d=fixed("F", 3), e=".F")
    )
    stored = parse("AVRO", given.text, {})

    assert [each.type.size for each in stored.root.fields.values()] == [1, 1, 2, 3, 2]
    assert '"type":"F"' in schema(record("x.R", c=fixed(".F", 2), e=".F")).text  # As Java has it.


def test_a_name_has_one_definition_among_the_references():
    one, other = schema(record("M", a="int")), schema(record("M", a="long"))
    assert schema(record(m=record("M", a="int")), one=one).encode({"m": {"a": 1}}) == b"\2"
    with pytest.raises(InvalidSchema, match="two references define M"):
        schema("M", one=one, other=other)
    with pytest.raises(InvalidSchema, match="m: M is defined in another way"):
        schema(record(m=record("M")), one=one)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "the schema is empty"),
        ("{", "cannot be read as JSON"),
        ("message M {}", "its schemaType must be PROTOBUF"),
        ({"type": "object"}, "its schemaType must be JSON"),
        ('"int" "int"', "Extra data"),
        ('{"type": "int", "a": NaN}', "NaN is not a number"),
        ('{"type": "int", "a": "\\ud800"}', "surrogate"),
        pytest.param("[" * 100_000, "nested more than 128", id="deep"),
        pytest.param('{"type":"array","items":' * 200 + '"int"' + "}" * 200, "nested", id="arrays"),
        (5, "a type is a name"),
        ({}, 'has no "type"'),
        (record(a=record("S", b="Nope")), 'a.b: the type "Nope" is not defined'),
        (record(a={"type": ["int"]}), 'a: "type" must be a name'),
        (record(a=["int", "int"]), "a: the union has int twice"),
        (record(a=[["int"]]), "a: a union cannot hold a union"),
        (record(a={"type": "array"}), 'a: the array has no "items"'),
        (record(a=record()), "a: R is defined twice"),
        (record(**{"a-b": "int"}), '"a-b" is not'),
        (record("int"), "cannot be a name"),
        ({"type": "record", "name": "R"}, 'has no "fields"'),
        (record() | {"fields": [{"name": "a", "type": "int"}] * 2}, "a: R has two fields"),
        (record() | {"aliases": "S"}, '"aliases" must be an array'),
        (ENUM | {"symbols": ["A", "A"]}, "the symbol A twice"),
        (ENUM | {"default": "C"}, '"C" is no symbol'),
        (FIXED | {"size": -1}, '"size" must be'),
    ],
)
def test_an_invalid_schema_is_refused_with_the_cause(text, message):
    with pytest.raises(InvalidSchema, match=re.escape(message)):
        parse("AVRO", text if isinstance(text, str) else json.dumps(text), {})


# A type, a value as JSON, and the same as Confluent's serializer takes it.
VALUES = [
    ("null", None, None),
    ("boolean", True, True),
    ("int", -(2**31), -(2**31)),
    ("long", 2**63 - 1, 2**63 - 1),
    ("float", 0.1, 0.1),
    ("double", 1e300, 1e300),
    ("double", "NaN", float("nan")),
    ("float", "-Infinity", float("-inf")),
    ("string", "é😀", "é😀"),
    ("bytes", "AP8=", b"\0\xff"),
    (FIXED, "AP8=", b"\0\xff"),
    (ENUM, "B", "B"),
    (array(MAP), [{}, {"a": 1}], [{}, {"a": 1}]),
    (PRICE, "-1234.50", Decimal("-1234.50")),
    (FIXED | {"logicalType": "decimal", "precision": 4}, "-1", Decimal(-1)),
    (logical("date", "int"), "1969-12-31", date(1969, 12, 31)),
    (logical("date", "int"), 2**31 - 1, 2**31 - 1),
    (logical("time-millis", "int"), "13:45:01.250", time(13, 45, 1, 250_000)),
    (logical("time-micros"), "00:00:00.000001", time(0, 0, 0, 1)),
    (
        logical("timestamp-millis"),
        "2024-05-31T13:45:00.000Z",
        datetime(2024, 5, 31, 13, 45, tzinfo=UTC),
    ),
    (logical("timestamp-micros"), "1969-12-31T23:59:59.999999Z", -1),
    (logical("timestamp-nanos"), "1970-01-01T00:00:00.000000001Z", 1),
    (logical("local-timestamp-millis"), "2024-05-31T00:00:00.000", datetime(2024, 5, 31)),
    (logical("uuid", "string"), ID, UUID(ID)),
    (FIXED | {"size": 16, "logicalType": "uuid"}, ID, UUID(ID).bytes),
    (
        FIXED | {"size": 12, "logicalType": "duration"},
        {"months": 1, "days": 2, "milliseconds": 3},
        b"\1\0\0\0\2\0\0\0\3\0\0\0",
    ),
    (logical("unheard-of"), 5, 5),
    (["null", "string"], None, None),
    (["null", "string"], "a", "a"),
    (["int", "long"], 2**40, 2**40),
    (["int", "long"], {"long": 1}, ("long", 1)),
    (["float", "double"], 0.1, 0.1),
    (["bytes", "string"], "abcd", "abcd"),
    (["bytes", "string"], {"bytes": "YQ=="}, b"a"),
    (["double", "string"], {"double": "NaN"}, float("nan")),
    (["int", MAP], {"map": {"int": 1}}, {"int": 1}),
    ([record("A", a="int"), record("B", b="int")], {"b": 1}, {"b": 1}),
    ([record("A", a="int"), record("n.B", a="int")], {"n.B": {"a": 1}}, ("n.B", {"a": 1})),
]
CONTEXT = SerializationContext("t", MessageField.VALUE)


def in_memory_registry():
    return SchemaRegistryClient.new_client({"url": "mock://"})


@pytest.mark.parametrize(("of", "value", "native"), VALUES, ids=[str(v[1]) for v in VALUES])
def test_a_value_has_the_bytes_that_confluents_serializer_gives(of, value, native):
    ours = schema(record(x=of))
    payload = AvroSerializer(in_memory_registry(), ours.text)({"x": native}, CONTEXT)[5:]
    assert ours.encode({"x": value}) == payload
    assert ours.decode(payload) == {"x": value}


def test_a_schema_of_just_bytes_has_no_length():
    registry, ours = in_memory_registry(), schema("bytes")
    framed = AvroSerializer(registry, ours.text)(b"abc", CONTEXT)
    assert ours.decode(framed[5:]) == "YWJj"
    assert AvroDeserializer(registry)(framed[:5] + ours.encode("YWJj"), CONTEXT) == b"abc"


@pytest.mark.parametrize(
    ("of", "typed", "read"),
    [
        (PRICE, 0.1, "0.10"),
        (PRICE, 12, "12.00"),
        (logical("timestamp-millis"), "2024-05-31 15:45+02:00", "2024-05-31T13:45:00.000Z"),
        (logical("timestamp-millis"), "2024-05-31T10:15:00-0330", "2024-05-31T13:45:00.000Z"),
        (logical("timestamp-millis"), 1, "1970-01-01T00:00:00.001Z"),
        (["null", "string"], {"string": "a"}, "a"),
        ("double", 1, 1.0),
        ("int", 1.0, 1),
    ],
)
def test_other_spellings_are_taken(of, typed, read):
    ours = schema(of)
    assert ours.decode(ours.encode(typed)) == read


def test_a_missing_field_gets_its_default_or_null():
    raw = record(a="bytes", b=record("S", c=["int", "null"]), d=["int", "null"])
    raw["fields"][0]["default"], raw["fields"][1]["default"] = "\xff", {"c": 1}
    ours = schema(raw)
    assert ours.decode(ours.encode({})) == {"a": "/w==", "b": {"c": 1}, "d": None}


@pytest.mark.parametrize(
    ("of", "value", "message"),
    [
        ("int", "1", 'x: expected int, got "1"'),
        ("int", True, "x: expected int, got true"),
        ("int", 1.5, "x: expected int, got 1.5"),
        ("int", 2**31, "x: 2147483648 is out of range"),
        ("float", 1e39, "x: 1e+39 is out of range"),
        ("string", "\ud800", "x: the string holds half"),
        ("bytes", "é", "x: expected bytes in base64"),
        (FIXED, "AA==", "x: F has 2 bytes, not 1"),
        (ENUM, "C", 'x: "C" is not one of A, B'),
        (array(MAP), [{}, {"a b": None}], 'x[1]["a b"]: expected int'),
        (record("S", a="int"), {}, "x.a: it is missing"),
        (record("S", a="int"), {"a": 1, "typo": 1}, "x.typo: S has no such field"),
        (["null", "int"], "a", "x: expected one of null, int"),
        (["null", record("S", a="int")], {"a": "a"}, "x.a: expected int"),
        ([record("A", a="int"), record("B", b="int")], {"b": "b"}, "x.b: expected int"),
        (PRICE, "1.234", "more than 2 digits after"),
        (PRICE, "1e9999", "more than 4 digits before"),
        (PRICE, "NaN", "x: expected a decimal"),
        (logical("date", "int"), "2023-02-29", "x: expected a date"),
        (logical("timestamp-millis"), "2024-05-31T13:45:00", "with a time zone"),
        (logical("timestamp-millis"), "2024-05-31T13:45:00.0001Z", "more than 3 digits"),
        (logical("timestamp-nanos"), "9999-01-01T00:00:00Z", "out of range"),
        (logical("uuid", "string"), "abc", "x: expected a UUID"),
    ],
)
def test_a_value_that_does_not_fit_names_the_field(of, value, message):
    with pytest.raises(Mismatch, match=re.escape(message)):
        schema(record(x=of)).encode({"x": value})


@pytest.mark.parametrize(
    ("of", "payload", "message"),
    [
        ("int", b"", "x: the bytes end too soon"),
        ("int", b"\2\2", "1 of 2 bytes are left over"),
        ("int", long(2**31), "x: 2147483648 is out of range"),
        ("long", b"\xff" * 11, "x: a number has more than 64 bits"),
        ("boolean", b"\2", "x: a boolean is 0 or 1"),
        ("string", long(2**60), "x: the bytes end too soon"),
        ("string", long(-1), "x: a length is -1"),
        ("string", b"\2\xff", "x: the string is not UTF-8"),
        (ENUM, long(-1), "x: E has no symbol number -1"),
        (["null", "int"], long(2), "x: the union has no branch number 2"),
        (array("int"), long(2**60), "x: the array claims"),
        (array("null"), long(2**60), "steps"),
        (array(ENUM | {"symbols": ["A" * 10_000]}), long(1000) + bytes(1001), "steps"),
        (LIST, b"\2" * 1000, "nested more than 128"),
        (record("Endless", again="Endless"), b"", "nested more than 128"),
        (PRICE, long(5000) + b"\1" * 5000, "x: the decimal has far more"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_bytes_are_refused_within_bounds(of, payload, message):
    with pytest.raises(Mismatch, match=re.escape(message)):
        schema(record(x=of)).decode(payload)


def test_blocks_with_sizes_are_read():
    assert schema(array("int")).decode(long(-2) + long(2) + b"\2\4" + b"\2\6\0") == [1, 2, 3]


def test_writing_is_bounded():
    deep = None
    for _ in range(5000):
        deep = {"next": deep}
    with pytest.raises(Mismatch, match="nested more than 128"):
        schema(LIST).encode(deep)
    # Each level has two branches that fit until the very end.
    twins = schema(record("A", next=["A", record("B", next=["A", "B"])]))
    with pytest.raises(Mismatch, match="steps"):
        twins.encode(json.loads('{"next":' * 60 + "1" + "}" * 60))


@pytest.mark.parametrize("rounds", [300, pytest.param(100_000, marks=pytest.mark.soak)])
def test_damaged_bytes_give_a_mismatch_or_json(rounds):
    cases = [(schema(record(x=of)), value) for of, value, _ in VALUES]
    rng, refused = random.Random(1), 0
    for _ in range(rounds):
        ours, value = rng.choice(cases)
        payload = bytearray(ours.encode({"x": value}))
        at = rng.randint(0, len(payload))
        payload[at : at + rng.randint(0, 2)] = rng.randbytes(rng.randint(0, 2))
        try:
            json.dumps(ours.decode(payload), allow_nan=False)
        except Mismatch:
            refused += 1
    assert 0 < refused < rounds
