"""Writers that race, lose answers and fall asleep, on a log that is compacted under them."""

import json
import random
from collections import Counter
from itertools import count

import pytest

from ottla.protocol.records import Record
from ottla.registry import decisions, parsing
from ottla.registry.errors import RegistryError
from ottla.registry.formats.schema import InvalidSchema
from ottla.registry.model import ANY, LEVEL, Content, Reference, Version
from ottla.registry.parsing import REFERENCES_MAX, Parser
from ottla.registry.records import SCHEMA, Change, Slot
from ottla.registry.state import State
from ottla.registry.view import View

SUBJECTS = "a", "b"
PARSER = Parser()


class Log:
    def __init__(self):
        self.whole, self.kept = [], []

    def append(self, records):
        placed = [each._replace(offset=at) for at, each in enumerate(records, len(self.whole))]
        self.whole += placed
        self.kept += placed

    def compact(self, end, tombstones_end):
        """As a cleaner does that gets as far as `end`."""
        last = {each.key: each.offset for each in self.kept if each.offset < end}
        self.kept = [
            each
            for each in self.kept
            if each.offset >= last.get(each.key, 0)
            and (each.value is not None or each.offset >= min(end, tombstones_end))
        ]

    def feed(self, state, records=None):
        state.replay(self.kept if records is None else records, len(self.whole))
        return state


def shown(state):
    versions = [it for name in state.subjects() for it in state.versions(name, deleted=True)]
    assert all(it in state.find(it.id) for it in versions)
    assert sum(len(state.find(each)) for each in range(state.highest_id + 1)) == len(versions)
    return versions, state.configs, state.modes, state.highest_id, state.unreadable


def decide(chance, view):
    subject, permanent = chance.choice(SUBJECTS), chance.random() < 0.5
    content = Content(json.dumps({"type": "fixed", "name": "F", "size": chance.randint(1, 6)}))
    return chance.choice(
        [
            *[lambda: decisions.register(view, subject, content, ANY, False)] * 3,
            *[lambda: decisions.delete_version(view, subject, chance.randint(1, 3), permanent)] * 2,
            lambda: decisions.delete_subject(view, subject, permanent),
            lambda: decisions.set_config(view, chance.choice([None, subject]), {LEVEL: "NONE"}),
            lambda: decisions.delete_config(view, subject),
            lambda: decisions.set_mode(view, subject, "READWRITE", False),
        ]
    )()


def confluents(keytype, subject, value, **more):
    key = {"keytype": keytype, "subject": subject, **more, "magic": 0}
    return Record(json.dumps(key).encode(), json.dumps(value).encode())


def race(seed):
    chance, log, names, seen = random.Random(seed), Log(), map(str, count()), Counter()
    if seed % 2:
        log.append(
            [
                confluents("SCHEMA", "a", {"id": 1, "schema": '"int"'}, version=1),
                confluents("DELETE_SUBJECT", "a", {"version": 1}),
                confluents("CLEAR_SUBJECT", "a", {}),
                confluents("SCHEMA", "b", {"id": 2, "schema": '"long"'}, version=1),
                confluents("CONFIG", None, {LEVEL: "NONE"}),
            ]
        )
    writers, truth, in_flight, meanings = [State() for _ in range(4)], State(), [], {}
    for _ in range(300):
        if (roll := chance.random()) < 0.5:
            (state,) = chance.choices(writers, [20, 20, 20, 1])
            assert shown(log.feed(state)) == shown(log.feed(truth, log.whole)), seed
            try:
                answer, changes = decide(chance, View(state, PARSER))
            except RegistryError:
                continue
            for _ in range(chance.choice([1, 1, 1, 2]) if changes else 0):  # Its answer is late.
                records = state.records_for(changes, next(names)) + state.tombstones()
                in_flight.append((state.end_offset, records, answer))
        elif roll < 0.93 and in_flight:
            offset, records, answer = in_flight.pop(chance.randrange(len(in_flight)))
            won, before = offset == len(log.whole), repr(shown(log.feed(truth, log.whole)))
            seen[won] += 1
            if won and isinstance(answer, Version):
                assert answer.id not in meanings or truth.find(answer.id), seed  # Not erased.
                assert meanings.setdefault(answer.id, answer.content) == answer.content, seed
            log.append(records)
            assert won or repr(shown(log.feed(truth, log.whole))) == before, seed
        elif roll >= 0.93:
            log.compact(*(chance.randint(0, len(log.whole)) for _ in range(2)))
            assert shown(log.feed(State())) == shown(log.feed(truth, log.whole)), seed
    for subject in log.feed(truth, log.whole).subjects() if seed % 4 < 2 else ():
        for permanent in (False, True) if truth.versions(subject) else (True,):
            changes = decisions.delete_subject(View(truth, PARSER), subject, permanent).changes
            log.append(truth.records_for(changes, next(names)))
            log.feed(truth, log.whole)
    log.append(log.feed(State()).tombstones())
    log.compact(len(log.whole), len(log.whole))
    last = log.feed(State())
    assert shown(last) == shown(log.feed(truth, log.whole)), seed
    assert last.tombstones() == []
    for records in log.whole, log.kept:  # As a cluster link has them.
        assert shown(log.feed(State("another topic"), records)) == shown(last), seed
    return seen + Counter(compacted=len(log.whole) - len(log.kept))


@pytest.mark.parametrize("seeds", [4, pytest.param(300, marks=pytest.mark.soak)])
def test_every_replay_agrees_and_no_id_has_two_meanings(seeds):
    seen = sum(map(race, range(seeds)), Counter())
    assert min(seen[True], seen[False], seen["compacted"]) > 10 * seeds


def holding(*versions):
    state, log = State(), Log()
    changes = [Change(Slot(SCHEMA, it.subject, it.version), it) for it in versions]
    log.append(state.records_for(changes, "w"))
    return log.feed(state), log


def link(number, to=None):
    references = () if to is None else (Reference(f"n{to}", "s", to),)
    guid = f"00000000-0000-0000-0000-{number:012}"
    text = json.dumps({"type": "fixed", "name": f"F{number}", "size": 1})
    return Version("s", number, number, guid, Content(text, references=references))


def test_a_copy_that_lost_its_offsets_is_refused():
    _, log = holding(link(1), link(2))
    copy = Log()
    copy.append(log.whole[1:])
    (why,) = copy.feed(State()).unreadable.values()
    assert "did not keep offsets" in why


def test_a_copy_at_higher_offsets_is_refused_and_one_at_the_same_is_not():
    state, log = holding(link(1))
    log.append([log.whole[0]._replace(key=log.whole[0].key.replace(b'"w"', b'"late"'))])
    assert log.feed(State("another topic")).tombstones() == [Record(log.whole[1].key, None)]
    log.append(log.feed(state).records_for([Change(Slot(SCHEMA, "s", 2), link(2))], "next"))
    shifted = Log()
    shifted.append([Record(b"other", b""), *log.whole])
    refused = shifted.feed(State("another topic"))
    assert (len(refused.unreadable), refused.tombstones()) == (3, [])
    log.append(state.tombstones())  # As a winner brings them.
    for records in log.whole, log.whole[1:]:  # Compaction may leave a loser first.
        copy = log.feed(State("another topic"), records)
        assert (copy.unreadable, copy.highest_id, copy.tombstones()) == ({}, 2, [])


@pytest.mark.parametrize(
    "layout",
    ["0-1-2-", "0012", "012-2", "0112", "-012", "0-1.2"],
    ids=["markers", "first twice", "last twice", "second twice", "late start", "back in step"],
)
def test_a_copy_that_shifts_after_its_first_record_is_refused(layout):
    """A digit is that record of the original, and anything else an offset that holds none."""
    state, log = holding(link(1), link(2))
    log.append([Record(b"other", b"")] * 2 * ("." in layout))  # The copy never saw these.
    log.append(log.feed(state).records_for([Change(Slot(SCHEMA, "s", 3), link(3))], "next"))
    ours = [each for each in log.whole if each.key != b"other"]
    records = [ours[int(it)]._replace(offset=at) for at, it in enumerate(layout) if it.isdigit()]

    copy = State("another topic")
    copy.replay(records, len(layout))

    assert "did not keep offsets" in next(iter(copy.unreadable.values()))
    assert copy.tombstones() == []


def test_references_are_bounded():
    with pytest.raises(InvalidSchema, match="leads back to itself"):
        View(holding(link(1, 2), link(2, 1))[0], PARSER).parse(link(1, 2).content)
    chain = [link(1), *(link(n, n - 1) for n in range(2, REFERENCES_MAX + 3))]
    with pytest.raises(InvalidSchema, match="more than"):
        View(holding(*chain)[0], PARSER).parse(chain[-1].content)
    assert View(holding(*chain)[0], PARSER).parse(chain[-2].content).type == "AVRO"


def test_the_cache_counts_what_patterns_compile_to(monkeypatch):
    def with_pattern(count):
        return Content(json.dumps({"pattern": f"^\\p{{L}}{{{count}}}$"}), "JSON")

    monkeypatch.setattr(parsing, "_CACHED_SIZE_MAX", 15_000)
    view = View(State(), Parser())
    first = view.parse(with_pattern(8))
    assert view.parse(with_pattern(8)) is first
    view.parse(with_pattern(9))
    assert view.parse(with_pattern(8)) is not first
