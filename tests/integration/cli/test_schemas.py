"""`produce` and `consume` with a registry, and confluent-kafka's serializers on the other side."""

import json
import subprocess
import sys

import pytest
from confluent_kafka.schema_registry import Schema

from ottla.testing import Registry
from support.serializers import (
    FORMATS,
    JSON_ORDER,
    PROTO_ORDER,
    SHOP,
    TOTAL,
    Serializers,
    avro_order,
)
from support.servers import free_port

OSLO, TROMSO = {"shop": "oslo", "total": 1.5}, {"shop": "tromsø", "total": 0.0}


@pytest.fixture(scope="module")
def serializers(_shared_broker):
    with Registry(_shared_broker.bootstrap_servers) as registry:
        yield Serializers(registry.url)


@pytest.fixture
def flag(serializers):
    return f"--registry={serializers.url}"


def lines(*values):
    return "".join(f"{json.dumps(each)}\n" for each in values).encode()


def test_every_kind_of_record_is_printed_and_copied_exactly(
    ottla, witness, serializers, flag, name
):
    records = []
    for format in FORMATS:
        key = serializers.write("avro", name, "ann", '"string"', part="key")
        records.append({"key": key, "value": serializers.write(format, name + format, OSLO)})
        value = serializers.write(format, name + format, TROMSO, headers=(headers := []))
        records.append({"value": value, "headers": headers})
    others = b"plain", None, b"\0\0\1\0\0unknown", records[0]["value"][:-1]
    records += [{"key": bytes(8), "value": each} for each in others]
    for topic in name, f"{name}-copy":
        witness.create(topic)
    witness.write(name, records)

    text = ottla("consume", name, "-e", "-f", r"%k=%v\n", flag)
    printed = ottla("consume", name, "-e", "--format", "json", flag).stdout
    ottla("produce", f"{name}-copy", "--format", "json", flag, stdin=printed)

    decoded = b'"ann"={"shop": "oslo", "total": 1.5}\n={"shop": "troms\xc3\xb8", "total": 0.0}\n'
    assert text.stdout == decoded * 3 + b"".join(
        b"%b=%b\n" % (bytes(8), it or b"") for it in others
    )
    unknown, cut_short = text.stderr.splitlines()
    assert "offset 8 is printed as it is, since the registry has no schema 65536" in unknown
    assert "offset 9" in cut_short
    assert "total" in cut_short
    rows = [json.loads(line) for line in printed.splitlines()]
    assert [each["value"] for each in rows[:8]] == [OSLO, TROMSO] * 3 + ["plain", None]
    assert rows[0]["value_schema_id"] == serializers.latest(f"{name}avro-value").schema_id
    assert rows[4]["value_message"] == "sales.Order"
    assert rows[8]["value_error"] == "the registry has no schema 65536"
    originals, copies = witness.read(name), witness.read(f"{name}-copy")
    assert [(it.key(), it.headers()) for it in copies] == [
        (it.key(), it.headers()) for it in originals
    ]
    assert [it.value() for it in copies] == [it.value() for it in originals]
    refusal = ottla.fails("produce", f"{name}-copy", "--format", "json", stdin=printed)
    assert "line 1: the key has a schema, which needs its registry" in refusal


@pytest.mark.parametrize(
    ("format", "file", "text", "more"),
    [
        ("avro", "order.avsc", avro_order(), []),
        ("json", "order.json", JSON_ORDER, []),
        ("protobuf", "order.proto", PROTO_ORDER, ["--message", "Order"]),
    ],
    ids=FORMATS,
)
def test_a_schema_file_is_registered_and_a_line_that_does_not_fit_stops_there(
    ottla, witness, serializers, flag, name, tmp_path, format, file, text, more
):
    (tmp_path / file).write_text(text, encoding="utf-8-sig")
    (tmp_path / "key.txt").write_text('"string"')
    witness.create(name)
    values = OSLO, TROMSO, {"shop": "bergen", "total": "much"}, OSLO

    done = ottla.run(
        *("produce", name, flag, "--schema-file", tmp_path / file, *more, "-k", "42"),
        *("--key-schema-file", tmp_path / "key.txt", "--key-schema-type", "avro"),
        stdin=lines(*values),
    )

    complaint = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert complaint.startswith("ottla: line 3: the value does not fit schema")
    assert "total" in complaint
    assert complaint.endswith("wrote 2 records")
    records = witness.read(name)
    assert [serializers.read(format, each) for each in records] == [OSLO, TROMSO]
    assert serializers.read("avro", records[0], "key") == "42"


def test_the_latest_version_is_used_unless_another_is_named(
    ottla, witness, serializers, name, monkeypatch, tmp_path
):
    paid = {"name": "paid", "type": "boolean", "default": False}
    first, _ = (
        serializers.client.register_schema(f"{name}-value", Schema(text))
        for text in (avro_order(), avro_order(SHOP, TOTAL, paid))
    )
    witness.create(name)
    (file := tmp_path / "client.properties").write_text(f"schema.registry.url={serializers.url}")
    setting = "-X", f"schema.registry.url={serializers.url}"

    ottla("produce", name, "--command-config", file, "-Z", "-K:", stdin=b"a:%bb:\n" % lines(OSLO))
    said = ottla("produce", name, *setting, "--schema-version", 1, stdin=lines(OSLO)).stderr
    monkeypatch.setenv("OTTLA_SCHEMA_REGISTRY_URL", serializers.url)
    ottla("produce", name, "--schema-id", first, "--format=json", stdin=lines({"value": OSLO}))
    ottla("produce", name, "--registry=", stdin=b"plain")

    assert said.splitlines()[0] == f"Writing values by schema {first} (AVRO)."
    *typed, plain = witness.read(name)
    found = [serializers.read("avro", each) for each in typed]
    assert found == [OSLO | {"paid": False}, None, OSLO, OSLO]
    assert (typed[0].key(), plain.value()) == (b"a", b"plain")


@pytest.mark.soak
def test_a_file_may_name_other_schemas(ottla, witness, serializers, flag, name, tmp_path):
    serializers.client.register_schema(f"{name}/ø:1", Schema(avro_order()))
    fields = [{"name": "order", "type": "Order"}]
    (file := tmp_path / "a.avsc").write_text(
        json.dumps({"type": "record", "name": "Refund", "fields": fields})
    )

    ottla(
        *("produce", name, flag, "--schema-file", file, f"--schema-reference=Order={name}/ø:1:1"),
        stdin=lines({"order": OSLO}),
    )

    assert [serializers.read("avro", each) for each in witness.read(name)] == [{"order": OSLO}]
    assert ottla.json("consume", name, "-e", flag)[0]["value"] == {"order": OSLO}


@pytest.mark.soak
def test_mistakes_get_one_line_and_write_nothing(ottla, witness, serializers, flag, name, tmp_path):
    serializers.client.register_schema(f"{name}-value", Schema(avro_order()))
    witness.create(name)
    (other := tmp_path / "other.avsc").write_text('"long"')
    (broken := tmp_path / "broken.avsc").write_text("{")
    (misnamed := tmp_path / "avro.json").write_text(avro_order())
    proto = serializers.client.register_schema(f"{name}-proto", Schema(PROTO_ORDER, "PROTOBUF"))

    def refusal(*options, stdin=b"{}"):
        done = ottla.run("produce", name, *options, stdin=stdin)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
        return done.stderr.splitlines()[-1]

    assert "needs a schema registry" in refusal("--schema-id", 1)
    assert "give one of" in refusal(flag, "--schema-id", 1, "--schema-version", 1)
    assert "no version 9 of subject" in refusal(flag, "--schema-version", 9)
    assert "no subject 'nobody'" in refusal(flag, "--subject", "nobody")
    assert "no schema 999999" in refusal(flag, "--schema-id", 999999)
    assert "is not Protobuf" in refusal(flag, "--message", "Order")
    no_message = refusal(flag, "--schema-id", proto, "--message", "Nope")
    assert no_message.startswith("ottla: --message: the schema has no message 'Nope'")
    assert refusal(flag, "--key-schema-file", misnamed).endswith("give --key-schema-type avro")
    assert "other.avsc: the registry" in refusal(flag, "--schema-file", other)
    assert "HTTP 422" in refusal(flag, "--schema-file", broken)
    assert "line 1: the value does not fit" in refusal(flag, stdin=b"shop=oslo")
    assert "colour" in refusal(flag, stdin=lines(OSLO | {"colour": 1}))
    assert "one whole JSON value" in refusal(flag, stdin=b'{\n  "shop": "oslo"\n}')
    (importing := tmp_path / "a.proto").write_text('import "b.proto"; message A {}')
    assert refusal(flag, "--schema-file", importing).endswith("name it with --schema-reference")
    (two := tmp_path / "two.proto").write_text("message A {} message B { optional int32 n = 1; }")
    options = "--subject", f"{name}-two", "--schema-file", two
    assert "give --message" in refusal(flag, *options, stdin=b'{"n": 1}')
    assert "'shop' is given twice" in refusal(flag, stdin=b'{"shop": "a", "shop": "b"}')
    assert witness.values(name) == []


def test_without_its_registry_a_group_commits_nothing_that_it_did_not_print(ottla, witness, name):
    witness.create(name)
    witness.write(name, [b"\0\0\0\0\1"])
    url = f"http://ann:secret@127.0.0.1:{(port := free_port())}"

    line = ottla.fails("consume", name, "-e", "-g", name, "--registry", url)

    assert f"offset 0: cannot connect to the registry at http://127.0.0.1:{port}" in line
    assert "secret" not in line
    assert witness.committed(name, name) == {0: 0}


def test_without_a_registry_nothing_of_its_client_is_imported():
    code = "import sys, ottla.cli.produce, ottla.cli.consume; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "ottla.cli.produce" in loaded
    assert {"ottla.registry.client", "ottla.registry.formats.avro"}.isdisjoint(loaded)
