"""Each route of the REST API, as `curl` sees it."""

import json
from urllib.parse import quote

import pytest

from ottla.registry.client import RegistryClient, RegistrySettings
from support.registry import delete_schemas, has_schemas_topic, record, reference, refusal

ONE, TWO = record(a="int"), record(a="int", b=("string", ""))
CUSTOMER = record("Customer", name="string")
PURCHASE = record("Purchase", buyer="Customer")


def test_reading_makes_no_topic(api, store):
    assert api.read("/subjects") == api.read("/schemas") == []
    assert api.read("/config") == {"compatibilityLevel": "BACKWARD"}
    assert api.read("/mode") == {"mode": "READWRITE"}
    assert api.read("/") == {}
    assert api.read("/contexts") == ["."]
    assert sorted(api.read("/schemas/types")) == ["AVRO", "JSON", "PROTOBUF"]
    assert api.read("/associations/resources/-/orders", resourceType="topic") == []
    assert api.read("/v1/metadata/id")["scope"]["clusters"]["kafka-cluster"]
    assert api.read("/v1/metadata/version")["version"]
    assert refusal(api.register, "s", "{").code == 42201
    assert not has_schemas_topic(store)


def test_a_schema_has_one_id_in_every_subject(api):
    spaced = json.dumps(json.loads(ONE), indent=2)
    assert [api.register(*each) for each in [("a", ONE), ("a", TWO), ("a", spaced)]] == [1, 2, 1]
    assert api.register("b", TWO) == 2
    assert api.read("/subjects/") == ["a", "b"]
    assert api.read("/subjects", subjectPrefix=":*:b") == api.read("/subjects", offset=1) == ["b"]
    assert api.read("/subjects/a/versions") == [1, 2]
    assert api.read("/subjects/a/versions", limit=1) == [1]
    latest = api.read("/subjects/a/versions/latest")
    assert latest.keys() == {"subject", "version", "id", "guid", "schema"}
    assert latest == api.read("/subjects/:.:a/versions/-1")
    assert latest == api.ask("POST", "/subjects/a", {"schema": TWO})
    assert api.read("/subjects/a/versions/2/schema") == json.loads(TWO)
    assert api.read("/schemas/ids/2/schema") == json.loads(TWO)
    assert api.read(f"/schemas/guids/{latest['guid']}") == api.read("/schemas/ids/2")
    assert api.read("/schemas/ids/1", fetchMaxId=True)["maxId"] == 2
    assert api.read("/schemas/ids/2/subjects") == ["a", "b"]
    assert api.read("/schemas/ids/2/versions", offset=1) == [{"subject": "b", "version": 1}]
    assert [each["id"] for each in api.read("/schemas")] == [1, 2, 2]
    assert api.read("/schemas", latestOnly=True, subjectPrefix="a") == [latest]


def test_any_name_is_a_subject(api):
    names = ["a/versions/1", "google/type/date.proto", "a b+c", "50%2F?#", "größe 注文 🦦", "<i>"]
    for name in names:
        assert api.register(name, ONE) == 1
        assert api.read(f"/subjects/{quote(name, safe='')}/versions/1")["subject"] == name
    assert api.read("/subjects") == sorted(names)
    for name in "", "a\tb", "x" * 1001, ":.staging:a", "__GLOBAL":
        assert refusal(api.register, name, ONE).code == 42208


def test_every_mistake_has_its_code(api):
    api.register("a", ONE)
    mistakes = [
        ("GET /subjects/b/versions", None, 40401),
        ("GET /subjects/a/versions/2", None, 40402),
        ("GET /subjects/a/versions/0", None, 42202),
        ("GET /subjects/a/versions/newest", None, 42202),
        (f"GET /subjects/a/versions/{'9' * 5000}", None, 42202),
        ("GET /schemas/ids/2", None, 40403),
        ("GET /schemas/ids/x/subjects", None, 40403),
        ("GET /schemas/guids/x", None, 40403),
        ("GET /config/a", None, 40408),
        ("GET /mode/a", None, 40409),
        ("GET /subjects?limit=x", None, 400),
        ("GET /subjects?deleted=yes", None, 400),
        ("GET /subjects/%ff/versions", None, 400),
        ("GET /subjects/a/metadata?key=k", None, 400),
        ("GET /subjects/a/b/versions", None, 404),
        ("GET /exporters", None, 404),
        ("PUT /subjects", {}, 405),
        ("DELETE /config/a", None, 40401),
        ("DELETE /associations/resources/r", None, 40410),
        ("POST /associations", {}, 42205),
        ("POST /subjects/b", {"schema": ONE}, 40401),
        ("POST /subjects/a", {"schema": TWO}, 40403),
        ("POST /compatibility/subjects/a/versions/2", {"schema": TWO}, 40402),
        ("PUT /config", {"compatibility": "SIDEWAYS"}, 42203),
        ("PUT /config", {"compatibility": 1}, 42203),
        ("PUT /config", {}, 42203),
        ("PUT /config/a", {"alias": "b"}, 42205),
        ("PUT /mode", {"mode": "OFF"}, 42204),
    ] + [
        ("POST /subjects/a/versions", body, code)
        for body, code in [
            ([], 400),
            ({}, 42201),
            ({"schema": {"type": "int"}}, 42201),
            ({"schema": ONE, "schemaType": "XML"}, 42201),
            ({"schema": ONE, "references": [{"name": "x"}]}, 42201),
            ({"schema": ONE, "references": [reference("x", "nowhere")]}, 42201),
            ({"schema": ONE, "metadata": {"properties": {"a": 1}}}, 42201),
            ({"schema": ONE, "ruleSet": {"domainRules": [{"name": "r", "kind": "?"}]}}, 42210),
            ({"schema": ONE, "id": 7}, 42207),
            ({"schema": TWO, "id": 7}, 42205),
            ({"schema": TWO, "version": 7}, 42201),
            ({"schema": TWO, "metadata": {"properties": {"a": "x" * 1_100_000}}}, 42209),
        ]
    ]
    for request, body, code in mistakes:
        assert refusal(api.ask, *request.split(), body).code == code, request
    for data in b"", b"{", b"\xff", b"[" * 100_000, b'{"schema": NaN}':
        assert api.post("/subjects/a/versions", content=data).json()["error_code"] == 400
    lone_surrogate = rb'{"schema": "\"\ud800\""}'
    assert api.post("/subjects/a/versions", content=lone_surrogate).json()["error_code"] == 42201
    assert api.read("/subjects/a/versions") == [1]


def test_each_level_checks_its_direction_and_its_versions(api):
    api.write("/config/a", compatibility="none")
    api.register("a", record(old="int"))
    api.register("a", record(last="int"))
    fitting = {
        record(): {"BACKWARD", "BACKWARD_TRANSITIVE"},
        record(last="int"): {"BACKWARD", "FORWARD", "FULL"},
        record(last="int", old="int"): {"FORWARD", "FORWARD_TRANSITIVE"},
        record(last="string"): set(),
    }
    levels = [way + how for way in ("BACKWARD", "FORWARD", "FULL") for how in ("", "_TRANSITIVE")]
    fitting[record(last=("int", 0), old=("int", 0))] = set(levels)
    for level in "NONE", *levels:
        assert api.write("/config/a", compatibility=level) == {"compatibility": level}
        for schema, allowed in fitting.items():
            answer = api.ask("POST", "/compatibility/subjects/a/versions", {"schema": schema})
            assert answer == {"is_compatible": level in {"NONE", *allowed}}, (level, schema)
    for version, fits in ("1", False), ("2", True), ("latest", True):
        path = f"/compatibility/subjects/a/versions/{version}"
        answer = api.ask("POST", path, {"schema": record(last="int")}, verbose=True)
        assert (answer["is_compatible"], not answer["messages"]) == (fits, fits)


def test_an_incompatible_schema_is_told_its_field(api):
    api.register("a", ONE)
    refused = refusal(api.register, "a", record(a="int", total="long"))
    assert refused.code == 409
    assert all(word in refused.message for word in ("total", "version 1", "BACKWARD"))
    assert "is AVRO" in refusal(api.register, "a", "{}", schemaType="JSON").message


def test_a_subjects_config_overrides_the_registrys(api):
    api.write("/config", compatibility="FULL")
    assert api.read("/config/a", defaultToGlobal=True) == {"compatibilityLevel": "FULL"}
    api.write("/config/a", compatibility="NONE")
    api.write("/config/a", normalize=False)
    own = {"compatibilityLevel": "NONE", "normalize": False}
    assert api.read("/config/a") == api.remove("/config/a") == own
    assert api.remove("/config") == {"compatibilityLevel": "FULL"}
    assert api.read("/config/a", defaultToGlobal=True) == {"compatibilityLevel": "BACKWARD"}


def test_normalizing_finds_a_schema_that_is_spelt_otherwise(api):
    first, second, third = (
        {"schemaType": "JSON", "schema": json.dumps(dict.fromkeys(keys, "x"))}
        for keys in (["title", "description"], ["description", "title"], ["title", "$comment"])
    )
    assert api.ask("POST", "/subjects/a/versions", first) == {"id": 1}
    assert refusal(api.ask, "POST", "/subjects/a", second).code == 40403
    assert api.ask("POST", "/subjects/a", second, normalize=True)["id"] == 1
    api.write("/config", normalize=True)
    assert api.ask("POST", "/subjects/a/versions", second) == {"id": 1}
    assert api.ask("POST", "/subjects/a/versions", third) == {"id": 2}
    assert list(api.read("/schemas/ids/2/schema")) == ["$comment", "title"]


def test_metadata_and_rules_are_kept_and_found(api):
    rules = {"domainRules": [{"name": "positive", "kind": "CONDITION", "expr": "message.a > 0"}]}
    old, new = ({"properties": {"major": value}} for value in ("1 a", "2"))
    api.write("/config/a", compatibilityGroup="major")
    assert api.register("a", ONE, metadata=old, ruleSet=rules) == 1
    assert api.register("a", ONE) == 1  # As a serializer asks.
    assert refusal(api.register, "a", record(a="string"), metadata=old).code == 409
    assert api.register("a", record(a="string"), metadata=new) == 2
    found = api.read("/subjects/a/metadata", key="major", value="1 a")
    assert (found["version"], found["metadata"], found["ruleSet"]) == (1, old, rules)
    assert refusal(api.read, "/subjects/a/metadata", key="major", value="3").code == 40403


def test_what_is_referred_to_cannot_be_deleted(api):
    api.register("customer", CUSTOMER)
    assert refusal(api.register, "purchase", PURCHASE).code == 42201
    assert api.register("purchase", PURCHASE, references=[reference("C", "customer", -1)]) == 2
    assert api.read("/schemas/ids/2")["references"] == [reference("C", "customer", 1)]
    day = record("Day", last="Purchase")
    assert api.register("day", day, references=[reference("P", "purchase")]) == 3
    assert '"buyer"' in api.read("/schemas/ids/3", format="resolved")["schema"]
    assert api.read("/subjects/customer/versions/1/referencedby") == [2]
    for path in "/subjects/customer", "/subjects/customer/versions/1":
        refused = refusal(api.remove, path)
        assert (refused.code, "'purchase'" in refused.message) == (42206, True)
    for subject in "day", "purchase", "customer":
        assert api.remove(f"/subjects/{subject}") == [1]
    again = refusal(api.register, "again", PURCHASE, references=[reference("C", "customer")])
    assert again.code == 42201
    assert refusal(api.remove, "/subjects/customer", permanent=True).code == 42206


def test_a_version_is_deleted_softly_and_then_for_good(api):
    api.register("a", ONE)
    api.register("a", TWO)
    assert refusal(api.remove, "/subjects/a/versions/2", permanent=True).code == 40407
    assert api.remove("/subjects/a/versions/latest") == 2
    assert refusal(api.remove, "/subjects/a/versions/2").code == 40406
    assert refusal(api.read, "/subjects/a/versions/2").code == 40402
    assert api.read("/subjects/a/versions/2", deleted=True)["deleted"]
    assert api.read("/subjects/a/versions", deletedOnly=True) == [2]
    assert api.ask("POST", "/subjects/a", {"schema": TWO}, deleted=True)["version"] == 2
    assert api.read("/schemas/ids/2/schema") == json.loads(TWO)
    assert api.register("a", TWO) == 2
    assert api.read("/subjects/a/versions") == [1, 3]
    assert api.remove("/subjects/a/versions/2", permanent=True) == 2
    assert api.erase("/subjects/a/versions/3") == 3
    assert refusal(api.read, "/schemas/ids/2").code == 40403
    assert api.register("a", TWO) == 3


def test_a_subject_is_deleted_softly_and_then_for_good(api):
    api.register("a", ONE)
    api.register("a", TWO)
    api.write("/config/a", compatibility="FULL")
    assert refusal(api.remove, "/subjects/a", permanent=True).code == 40405
    assert api.remove("/subjects/a") == [1, 2]
    assert refusal(api.remove, "/subjects/a").code == 40404
    assert (api.read("/subjects"), api.read("/subjects", deleted_only=True)) == ([], ["a"])
    assert api.register("a", record(a="string")) == 3  # What is deleted does not hold it back.
    assert api.erase("/subjects/a") == [1, 2, 3]
    assert refusal(api.remove, "/subjects/a").code == 40401
    assert refusal(api.read, "/config/a").code == 40408
    assert (api.register("a", ONE), api.read("/subjects/a/versions")) == (4, [1])


@pytest.mark.parametrize("mode", ["READONLY", "READONLY_OVERRIDE"])
def test_read_only_modes(api, mode):
    api.register("a", ONE)
    api.write("/mode/b", mode="READWRITE")
    assert api.write("/mode", mode=mode) == api.read("/mode/a", defaultToGlobal=True)
    assert api.register("a", ONE) == 1
    assert refusal(api.register, "a", TWO).code == 42205
    assert refusal(api.remove, "/subjects/a").code == 42205
    assert refusal(api.write, "/config/a", compatibility="NONE").code == 42205
    answer = api.post("/subjects/b/versions", json={"schema": TWO})
    assert answer.status_code == (200 if mode == "READONLY" else 422)
    assert api.remove("/mode") == {"mode": mode}
    assert api.register("a", TWO) == 2


def test_importing_keeps_ids_and_versions(api):
    guid = "0a1b2c3d-0000-4000-8000-000000000001"
    api.register("first", CUSTOMER)
    assert refusal(api.write, "/mode", mode="IMPORT").code == 42205
    api.ask("PUT", "/mode", {"mode": "IMPORT"}, force=True)
    for _ in range(2):
        assert api.register("a", ONE, id=100, version=5, guid=guid) == 100
    assert api.register("a", record(a="string"), id=40, version=2) == 40
    assert api.register("b", ONE, id=100) == 100
    for wanted in {}, {"id": 100}, {"id": 7, "version": 5}, {"id": 7, "guid": guid}, {"id": 2**31}:
        assert refusal(api.register, "a", TWO, **wanted).code == 42205
    assert api.read(f"/schemas/guids/{guid}")["id"] == 100
    api.write("/mode", mode="READWRITE")
    assert (api.register("a", TWO), api.read("/subjects/a/versions")) == (101, [2, 5, 6])


def test_a_listing_can_be_imported_as_it_is(api, store):
    api.register("gone", ONE)
    api.erase("/subjects/gone")
    api.register("customer", CUSTOMER, metadata={"properties": {"owner": "crm"}})
    api.register("a", PURCHASE, references=[reference("Customer", "customer")])
    listed = api.read("/schemas")
    delete_schemas(store)
    api.write("/mode", mode="IMPORT")
    for each in sorted(listed, key=lambda each: each["id"]):
        api.ask("POST", f"/subjects/{each['subject']}/versions", each)
    assert api.read("/schemas") == listed


ORDER = record(line="Line", total="Money")


@pytest.fixture
def old_money_first(api):
    api.register("money", record("Money", amount="int"))
    api.register("money", record("Money", amount="int", currency=("string", "EUR")))
    api.register("line", record("Line", price="Money"), references=[reference("Money", "money")])
    return [reference("Line", "line"), reference("Money", "money", 2)]


def test_a_name_for_two_versions_means_the_first_met_to_server_and_client(
    api, registry, old_money_first
):
    client = RegistryClient(RegistrySettings(registry.url))

    for references, has_currency in (old_money_first, False), (old_money_first[::-1], True):
        schema_id = api.register("order", ORDER, references=references)
        served = api.read(f"/schemas/ids/{schema_id}", format="resolved")["schema"]
        assert served == client.by_id(schema_id).schema.render("resolved")
        assert ("currency" in served) == has_currency


def test_references_in_another_order_find_the_version_if_they_mean_the_same(api, old_money_first):
    agreeing = [reference("Line", "line"), reference("Money", "money")]
    schema_id = api.register("order", ORDER, references=agreeing)
    assert api.register("order", ORDER, references=agreeing[::-1]) == schema_id


def test_a_normalized_schema_is_checked_as_it_will_be_stored(api, old_money_first):
    api.ask("PUT", "/config/money", {"compatibility": "NONE"})
    api.register("money", record("Money", amount="long"))
    wide_first = [reference("Money", "money", 3), reference("Line", "line")]
    api.register("order", ORDER, references=wide_first)

    # Sorted, its Money is the one that Line names, whose int cannot hold a long.
    body = {"schema": ORDER, "references": wide_first}
    answer = api.post("/subjects/order/versions", params={"normalize": True}, json=body)
    assert answer.status_code == 409
    assert "amount" in answer.text
