"""What the pages make of input that a browser test would be slow to cover."""

import re

import pytest

from support.commits import commit_offsets, committed_offsets
from support.console import alert_in, link_to, text_of, walk
from support.requests import append, create_topic, describe_configs, read_all, topic_metadata

TOPIC = "/ui/topics/forms"
RESET = "/ui/group/reset?id=forms"


@pytest.fixture(scope="module", autouse=True)
def _forms(_node_and_web):
    with _node_and_web[0].connect() as wire:
        create_topic(wire, "forms")
        append(wire, "forms", b"a", b"b", b"c")
        commit_offsets(wire, "forms", {("forms", 0): 1})


@pytest.mark.parametrize(
    ("address", "form", "status", "cause"),
    [
        ("/ui/nowhere", None, 404, "no such page"),
        ("/ui/logout", None, 405, "takes no GET"),
        ("/ui/topics?page=x", None, 400, "page must be a whole number"),
        ("/ui/topics?q=%ff", None, 400, "must be UTF-8"),
        ("/ui/topics/a%20b", None, 404, "only ASCII letters"),
        (f"{TOPIC}?partition=1", None, 400, "has no partition 1"),
        (f"{TOPIC}?from=noon", None, 400, "'noon' is not start, end, an offset, +N, -N or a time"),
        (f"{TOPIC}?from=2025-13-01", None, 400, "is not a time"),
        (f"{TOPIC}?before=1..2", None, 400, "place in the topic is damaged"),
        (f"{TOPIC}/records/0/{'9' * 19}", None, 400, "offset must be a whole number"),
        (f"{TOPIC}/records/0/3", None, 404, "no record at offset 3"),
        (f"{TOPIC}/setting?name=retention.m", None, 400, "did you mean retention.ms"),
        (f"{TOPIC}/setting?name=segment.ms", {"value": "soon"}, 400, "segment.ms"),
        (f"{TOPIC}/setting?name=segment.ms", {"value": "1" * 40_000}, 400, "at most 32,767"),
        (f"{TOPIC}/produce", {"value": "zz", "value_format": "hex"}, 400, "value is not hex"),
        (f"{TOPIC}/produce", {"key": "é", "key_format": "base64"}, 400, "key is not base64"),
        (f"{TOPIC}/produce", {"value": "a", "value_format": "null"}, 400, "is to be null"),
        (f"{TOPIC}/produce", {"value": "{", "value_format": "schema"}, 400, "has no subject"),
        (f"{TOPIC}/produce", {"value": "1", "value_format": "schema"}, 400, "'forms-value'"),
        (f"{TOPIC}/produce", {"headers": "bare"}, 400, "is not NAME=VALUE"),
        (f"{TOPIC}/produce", {"value": "x" * 1_100_000}, 400, "max.message.bytes"),
        ("/ui/topics/__consumer_offsets/delete", None, 400, "the cluster's own state"),
        ("/ui/new-topic", {"name": "forms"}, 400, "TOPIC_ALREADY_EXISTS"),
        ("/ui/new-topic", {"name": "t", "settings": "bare"}, 400, "is not KEY=VALUE"),
        ("/ui/group?id=nobody", None, 404, "Group 'nobody' does not exist"),
        (f"{RESET}&to=at&at=9", None, 400, "past the end of forms-0"),
        (f"{RESET}&to=start&topic=missing", None, 404, "'missing' does not exist"),
        (RESET, {"offsets": "forms:0:-1"}, 400, "missing or damaged"),
        ("/ui/subject?name=nobody", None, 404, "'nobody' not found"),
        ("/ui/schemas/register", {"subject": "s", "schema": "{"}, 422, "Invalid schema"),
        ("/ui/schemas/register", {"subject": "s", "references": "x"}, 400, "NAME=SUBJECT:VERSION"),
        ("/ui/schemas/level", {"level": "SOME"}, 400, "one of NONE, BACKWARD"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_mistake_is_named(web, address, form, status, cause):
    page = web.http.request("GET" if form is None else "POST", address, data=form)
    assert cause in alert_in(page)
    assert page.status_code == status


def test_nothing_is_changed_by_a_link_or_without_an_answer(web, wire):
    assert "Delete topic forms?" in web.http.get(f"{TOPIC}/delete?confirm=forms").text
    assert "Delete topic forms?" in web.http.post(f"{TOPIC}/delete").text
    assert "Delete group forms?" in web.http.get("/ui/group/delete?id=forms&confirm=yes").text
    assert "Nothing has changed" in web.http.get(f"{RESET}&to=at&at=-1&offsets=forms:0:0").text
    assert not topic_metadata(wire, "forms").error_code
    assert committed_offsets(wire, "forms") == {("forms", 0): 1}


def test_every_control_has_a_label(web):
    web.register("forms", '"string"')
    for address in (
        *("/ui/topics", "/ui/new-topic", TOPIC, f"{TOPIC}/produce", f"{TOPIC}/delete", RESET),
        *(f"{TOPIC}/setting?name=segment.ms", "/ui/groups", "/ui/schemas", "/ui/schemas/register"),
        "/ui/subject?name=forms",
    ):
        page = web.http.get(address).text
        labelled = set(re.findall(r'<label for="(\w+)"', page))
        controls = re.findall(r'(<label class="check">)?<(?:input|select|textarea)([^>]*)>', page)
        assert controls, address
        for wrapper, attributes in controls:
            is_named = labelled.intersection(re.findall(r' id="(\w+)"', attributes))
            assert wrapper or is_named or re.search('aria-label=|"hidden"', attributes), attributes


def test_bytes_and_tombstones_are_produced(web, wire, name):
    create_topic(wire, name)
    for form in (
        {"key": "00 ff", "key_format": "hex", "value": "/w\r\n==", "value_format": "base64"},
        {"key": "gone", "value_format": "null"},
    ):
        assert "Wrote the record" in web.http.post(f"/ui/topics/{name}/produce", data=form).text
    assert [each[:2] for each in read_all(wire, name)] == [(b"\0\xff", b"\xff"), (b"gone", None)]


def test_a_decimal_is_produced_with_all_its_digits(web, wire, name):
    create_topic(wire, name)
    decimal = '{"type": "bytes", "logicalType": "decimal", "precision": 22, "scale": 2}'
    web.register(f"{name}-value", decimal)
    assert re.search(r'value="schema"\s+selected', web.http.get(f"/ui/topics/{name}/produce").text)
    form = {"value": "1234567890123456789.01", "value_format": "schema"}
    assert "Wrote the record" in web.http.post(f"/ui/topics/{name}/produce", data=form).text
    assert int.from_bytes(read_all(wire, name)[0].value[5:]) == 123456789012345678901


def test_a_setting_and_a_level_go_back_to_their_defaults(web, wire, name):
    create_topic(wire, name, configs={"segment.ms": 100_000})
    page = web.http.post(f"/ui/topics/{name}/setting?name=segment.ms", data={"unset": 1})
    assert "segment.ms has its default again" in text_of(page)
    assert describe_configs(wire, name, ["segment.ms"]).configs[0].value == "604800000"

    web.register(name, '"string"')
    web.http.put(f"/config/{name}", json={"compatibility": "FULL", "normalize": True})
    web.http.post(f"/ui/schemas/level?name={name}", data={"level": ""})
    assert web.http.get(f"/config/{name}?defaultToGlobal=true").json() == {
        "compatibilityLevel": "BACKWARD",
        "normalize": True,
    }


def test_a_list_is_paged_and_keeps_its_search(web, name):
    subjects = [f"{name}-{n:02}" for n in range(52)]
    for subject in subjects:
        web.register(subject, '"string"')
    pages = list(walk(web.http, f"/ui/schemas?q={name.upper()}", "Next"))
    assert [re.findall(r'\?name=([\w-]+)"', each.text) for each in pages] == [
        subjects[:50],
        subjects[50:],
    ]
    assert "page=1" in link_to(pages[1], "Previous")
