"""Every page and action, in Chromium."""

import json
import re
from urllib.parse import quote, urlencode

import pytest
from confluent_kafka import Consumer
from playwright.sync_api import expect

from ottla.protocol.records import Record
from support.commits import commit_offsets, committed_offsets
from support.console import HOSTILE, write
from support.requests import append, create_topic, describe_configs, read_all, topic_metadata
from support.security import password_of
from support.waiting import wait_until

NOON_MS = 1_748_779_200_000  # 2025-06-01T12:00
FOR_EVER = {"retention.ms": -1}
ODD_NAME = f"../a b/{HOSTILE}?x=1&y=%41#\"'é"


def avro(*fields):
    return json.dumps({"type": "record", "name": "Order", "fields": list(fields)})


ID = {"name": "id", "type": "long"}
NOTE = {"name": "note", "type": "string", "default": "", "doc": HOSTILE}


def press(page, name):
    """Press a button that leads to another page."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).press("Enter")


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).first.press("Enter")


def fill(page, **values):
    for label, value in values.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(str(value))


def cells(page, table):
    rows = page.get_by_role("region", name=table, exact=True).locator("tbody tr")
    return rows.evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText.trim()))")


def said(page, role="status"):
    return page.locator(f".banner[role={role}]:visible, .empty [role={role}]").inner_text()


def test_the_overview_shows_the_brokers_and_the_quorum(page, web, broker):
    page.goto(web.url)
    expect(page.locator(".heading")).to_contain_text("Healthy")
    assert cells(page, "Brokers")[0][:3] == ["1", "Live", broker.bootstrap_servers]
    assert cells(page, "Metadata quorum")[0][:3] == ["1", "Leading", "Voter"]


def test_a_phone_shows_each_table_whole(page, web, wire, name):
    create_topic(wire, name)
    append(wire, name, b"a", b"b")
    commit_offsets(wire, name, {(name, 0): 1})
    topic, size = f"/topics/{name}", page.viewport_size
    paths = ["", "/topics", f"{topic}/partitions", f"{topic}/settings"]
    paths += ["/groups", f"/group?id={name}"]
    page.set_viewport_size({"width": 390, "height": 240})
    try:
        for path in paths:
            page.goto(f"{web.url}/ui{path}")
            tables = page.locator(".scroll")
            cut_off = tables.evaluate_all("all => all.map(e => e.scrollWidth > e.clientWidth)")
            assert set(cut_off) == {False}, path
        expect(page.get_by_role("columnheader", name="Lag", exact=True)).to_be_visible()
    finally:
        page.set_viewport_size(size)


def test_the_keyboard_reaches_the_content_and_the_theme(page, web):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.emulate_media(color_scheme="dark")
    page.goto(f"{web.url}/ui/topics")
    dark = background()
    page.emulate_media(color_scheme="light")
    assert background() != dark
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Skip to content")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Create topic")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.get_by_label("Switch between light and dark").press("Enter")
    with page.expect_navigation():
        page.get_by_label("Show internal topics").press("Space")
    assert "internal=1" in page.url
    assert background() == dark


def test_a_topic_is_created_changed_and_deleted(page, web, wire, name):
    page.goto(f"{web.url}/ui/topics")
    follow(page, "Create topic")
    fill(page, Name=name, Partitions=3, Replicas=9, Settings="retention.ms=86400000")
    press(page, "Create topic")
    assert "INVALID_REPLICATION_FACTOR" in said(page, "alert")
    fill(page, Replicas="")
    press(page, "Create topic")
    expect(page.get_by_text("No records yet")).to_be_visible()

    append(wire, name, b"a", b"b", partition=1)
    follow(page, "Partitions")
    assert cells(page, "Partitions")[1] == ["1", "1", "1", "1", "0", "2", "77\xa0B"]

    follow(page, "Settings")
    assert cells(page, "Settings")[0][:3] == ["retention.ms", "86400000 (1 day)", "This topic"]
    follow(page, "Change retention.ms")
    fill(page, Value=3_600_000)
    press(page, "Save")
    assert describe_configs(wire, name, ["retention.ms"]).configs[0].value == "86400000"
    press(page, "Change setting")
    assert cells(page, "Settings")[0][1] == "3600000 (1 hour)"

    follow(page, "Delete topic")
    fill(page, Type_its_name_to_confirm="another")
    press(page, "Delete topic")
    assert said(page, "alert") == f"Type {name} to confirm."
    fill(page, Type_its_name_to_confirm=name)
    press(page, "Delete topic")
    assert said(page) == f"Deleted topic {name}."
    assert topic_metadata(wire, name).error_code
    fill(page, Find_a_topic=name)
    press(page, "Search")
    expect(page.get_by_text("No topic matches")).to_be_visible()
    assert page.goto(f"{web.url}/ui/topics/{name}").status == 404
    assert said(page, "alert") == f"Topic '{name}' does not exist."


def test_records_of_every_kind_show_as_text(page, web, wire, name):
    create_topic(wire, name, 1, FOR_EVER)
    script, by_schema = HOSTILE.encode(), b"\0" + web.register(name, avro(ID, NOTE)).to_bytes(4)
    values = [
        b'{"price": 1.10, "%s": "</pre>"}' % script,
        by_schema + bytes([14, 2 * len(script)]) + script,
        b"\xff\x00<b>",
        None,
        b"",
        b"\0\0\1\0\0rest",
    ]
    headers = [(HOSTILE, script), ("raw", b"\xfe"), ("none", None)]
    write(wire, name, Record(script, script, NOON_MS, headers))
    write(wire, name, *(Record(None, value, NOON_MS + 1) for value in values))
    page.goto(f"{web.url}/ui/topics/{name}?order=oldest")
    first, *rest = cells(page, "Records")
    assert first == ["2025-06-01 12:00:00.000", "0", "0", HOSTILE, f"{HOSTILE}\n3 headers"]
    assert [row[4] for row in rest] == [
        values[0].decode(),
        f'{{"id": 7, "note": "{HOSTILE}"}}\nAvro',
        "ff 00 3c 62 3e\nBinary",
        "tombstone",
        "empty",
        "00 00 01 00 00 72 65 73 74\nNot decoded",
    ]
    page.locator("summary").nth(1).press("Enter")
    laid_out = f'{{\n  "price": 1.10,\n  "{HOSTILE}": "</pre>"\n}}'
    assert page.locator("details[open] pre").inner_text() == laid_out
    assert page.locator("main script").count() == 0

    follow(page, "0")
    assert page.locator("pre").all_inner_texts() == [HOSTILE, HOSTILE]
    shown = [each.strip() for each in page.locator(".pairs > *").all_inner_texts()]
    assert shown == [HOSTILE, HOSTILE, "raw", "fe Binary", "none", "null"]
    link = page.get_by_role("link", name="Download value").get_attribute("href")
    assert (download := web.http.get(link)).content == script
    assert download.headers["content-type"] == "application/octet-stream"


def test_records_are_sought_filtered_and_paged(page, web, wire, name):
    def offsets():
        return [int(row[2]) for row in cells(page, "Records")]

    create_topic(wire, name, 2, FOR_EVER)
    write(wire, name, *(Record(None, b"n-%d" % n, NOON_MS + 1000 * n) for n in range(60)))
    write(wire, name, Record(None, b"apart", NOON_MS), partition=1)
    page.goto(f"{web.url}/ui/topics/{name}?partition=0")
    assert offsets() == [*range(59, 9, -1)]
    follow(page, "Older")
    assert offsets() == [*range(9, -1, -1)]
    fill(page, From_offset_or_time="2025-06-01T12:00:57")
    page.get_by_label("Order").select_option("Oldest first")
    press(page, "Show")
    assert offsets() == [57, 58, 59]
    fill(page, From_offset_or_time=20, Filter="N-2")
    press(page, "Show")
    assert offsets() == [*range(20, 30)]
    expect(page.locator("#count")).to_have_text("10 found in 40 records scanned")


def test_the_live_tail_shows_what_comes(page, web, wire, name):
    create_topic(wire, name, 2)
    page.goto(f"{web.url}/ui/topics/{name}?q=script")
    append(wire, name, b"other", b"first script", partition=1)
    page.get_by_role("button", name="Live tail").click()
    expect(page.locator("#count")).to_have_text("1 new")
    append(wire, name, HOSTILE.encode())
    expect(page.locator("summary")).to_have_text([HOSTILE, "first script"])
    expect(page.get_by_text("No records yet")).to_be_hidden()


def test_a_record_is_produced_as_text_or_by_a_schema(page, web, wire, name):
    create_topic(wire, name, 2)
    schema_id = web.register(f"{name}-value", avro(ID))
    page.goto(f"{web.url}/ui/topics/{name}/produce")
    page.get_by_label("Value format").select_option("Text")
    fill(page, Key="k", Value=f"\n{HOSTILE}\né", Headers="a=1=2\nb=", Partition=1)
    press(page, "Produce record")
    assert said(page).startswith("Wrote the record to partition 1, at offset 0.")

    follow(page, "Produce")
    fill(page, Value='\n{"id": "seven"}', Partition=1)
    press(page, "Produce record")
    assert re.search(r"does not fit .*\bid\b", said(page, "alert"))
    expect(page.get_by_label("Value", exact=True)).to_have_value('\n{"id": "seven"}')
    fill(page, Value='{"id": 7}')
    press(page, "Produce record")
    follow(page, "Open it")
    follow(page, f"Avro schema {schema_id}")
    expect(page.locator("h1")).to_have_text(f"{name}-value")

    text, encoded = read_all(wire, name, partition=1)
    assert (text.key, text.value) == (b"k", f"\n{HOSTILE}\né".encode())
    assert text.headers == [("a", b"1=2"), ("b", b"")]
    assert (encoded.key, encoded.value) == (None, b"\0" + schema_id.to_bytes(4) + b"\x0e")


def test_a_groups_lag_is_charted_and_its_offsets_are_reset(page, web, wire, name):
    create_topic(wire, name, 2)
    append(wire, name, *[b"x"] * 10)
    commit_offsets(wire, ODD_NAME, {(name, 0): 4, (name, 1): 0})
    page.goto(f"{web.url}/ui/groups")
    fill(page, Find_a_group="<script>")
    press(page, "Search")
    assert cells(page, "Groups") == [[ODD_NAME, "Empty", "Classic", name, "0", "6"]]
    page.clock.install()
    follow(page, ODD_NAME)
    assert [row[1:5] for row in cells(page, "Lag by partition")] == [
        ["0", "4", "10", "6"],
        ["1", "0", "0", "0"],
    ]
    append(wire, name, b"y", partition=1)
    page.clock.fast_forward(3000)
    expect(page.locator(".chart svg")).to_have_attribute("aria-label", re.compile(" to 7 in "))
    page.route("**/ui/group?*", lambda route: route.fulfill(status=503))
    for label in "Retrying", "Live":
        page.clock.fast_forward(3000)
        expect(page.locator("#refresh")).to_have_text(label, use_inner_text=True)
        page.unroute("**/ui/group?*")

    follow(page, "Reset offsets")
    page.get_by_label("Move to").select_option("The end")
    press(page, "Preview")
    assert cells(page, "Preview")[0] == [name, "0", "4", "10", "Skips 6", "0"]
    assert committed_offsets(wire, ODD_NAME)[name, 0] == 4
    append(wire, name, b"after the preview")
    press(page, "Reset 2 partitions")
    assert committed_offsets(wire, ODD_NAME) == {(name, 0): 10, (name, 1): 1}

    follow(page, "Delete group")
    expect(page.locator("h1")).to_have_text(f"Delete group {ODD_NAME}?")
    press(page, "Delete group")
    assert said(page) == f"Deleted group {ODD_NAME}."
    assert committed_offsets(wire, ODD_NAME) == {}


@pytest.mark.parametrize("protocol", ["classic", pytest.param("consumer", marks=pytest.mark.soak)])
def test_a_group_with_members_shows_them_and_is_not_reset(page, web, broker, wire, name, protocol):
    create_topic(wire, name, 2)
    settings = {"group.id": name, "client.id": HOSTILE, "group.protocol": protocol}
    consumer = Consumer({"bootstrap.servers": broker.bootstrap_servers, **settings})
    try:
        consumer.subscribe([name])
        wait_until(lambda: consumer.poll(0.02) or consumer.assignment())
        page.goto(f"{web.url}/ui/group?id={name}")
        ((client, host, *_, partitions),) = cells(page, "Members")
        assert (client, host, partitions) == (HOSTILE, "127.0.0.1", "2")
        page.goto(f"{web.url}/ui/group/reset?id={name}&to=start&topic={name}")
        assert "has active members" in said(page, "alert")
    finally:
        consumer.close()


def test_a_subject_is_registered_evolved_and_deleted(page, web):
    page.goto(f"{web.url}/ui/schemas")
    follow(page, "Register schema")
    fill(page, Subject=ODD_NAME, Schema=avro(NOTE))
    press(page, "Check")
    assert "not registered yet" in said(page)
    press(page, "Register")
    expect(page.locator("h1")).to_have_text(ODD_NAME)
    assert json.loads(page.locator("pre").inner_text())["fields"][0]["doc"] == HOSTILE

    follow(page, "New version")
    fill(page, Schema=avro(NOTE, ID))
    press(page, "Register")
    assert re.search(r"not compatible.*\bid\b", said(page, "alert"), re.DOTALL)
    page.goto(f"{web.url}/ui/subject?{urlencode({'name': ODD_NAME})}")
    page.get_by_label("Compatibility").select_option("FORWARD")
    press(page, "Save")
    assert web.register(quote(ODD_NAME, safe=""), avro(NOTE, ID))

    page.reload()
    follow(page, "Delete version")
    expect(page.locator("h1")).to_have_text(f"Delete version 2 of {ODD_NAME}?")
    press(page, "Delete")
    assert web.http.get(f"/subjects/{quote(ODD_NAME, safe='')}/versions").json() == [1]
    follow(page, "Delete subject")
    press(page, "Delete")
    page.goto(f"{web.url}/ui/schemas?deleted=1")
    follow(page, ODD_NAME)
    follow(page, "Delete subject for good")
    press(page, "Delete for good")
    assert ODD_NAME not in web.http.get("/subjects?deleted=true").json()


@pytest.mark.soak
def test_references_link_both_ways(page, web, name):
    web.register(
        f"{name}-money",
        'syntax = "proto3"; message Money { int64 cents = 1; }',
        schemaType="PROTOBUF",
    )
    page.goto(f"{web.url}/ui/schemas/register")
    page.get_by_label("Format").select_option("Protobuf")
    schema = 'syntax = "proto3"; import "money.proto"; message Bill { Money due = 1; }'
    fill(page, Subject=name, Schema=schema, References=f"money.proto={name}-money")
    press(page, "Register")
    follow(page, f"{name}-money, version 1")
    expect(page.locator("pre")).to_contain_text("int64 cents = 1;")
    expect(page.get_by_role("link", name=f"{name}, version 1")).to_be_visible()
    follow(page, "Delete version")
    press(page, "Delete")
    follow(page, "Back to the subject")
    expect(page.locator("h1")).to_contain_text(f"{name}-money")


def test_a_person_logs_in_is_denied_plainly_and_logs_out(page, secured_web):
    page.goto(f"{secured_web.url}/ui/topics/open/produce")
    expect(page.get_by_label("Password")).to_have_attribute("type", "password")
    for password in "wrong", password_of("alice"):
        page.get_by_label("User").fill("alice")
        page.get_by_label("Password").fill(password)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        if password == "wrong":
            expect(page.get_by_role("alert")).to_have_text("The user or the password is wrong.")
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/ui")
    page.get_by_role("button", name="Produce record").click()
    expect(page.get_by_role("alert")).to_contain_text("this user lacks the right")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("heading")).to_have_text("Log in")
    replayed = secured_web.http.get(
        "/ui/topics", headers={"cookie": f"{cookie['name']}={cookie['value']}"}
    )
    assert replayed.url.path == "/ui/login"
