from ottla.broker.ledger import Ledger
from ottla.broker.request_memory import RequestMemory

MIB = 1 << 20


class Sender:
    def __init__(self, memory, claimed=50 * MIB):
        self.memory, self.claimed, self.held = memory, claimed, 0
        self.reading, self.evicted = True, False

    def hold(self, size):
        before, self.held = self.held, size
        self.memory.charge(self, before, size)
        if size:
            self.update_reading()

    def update_reading(self):
        self.reading = self.memory.may_grow(self, self.claimed)

    def evict(self):
        self.evicted = True


def test_over_the_limit_large_requests_finish_one_at_a_time():
    memory = RequestMemory(100, 50 * MIB)
    first, second, third = senders = [Sender(memory) for _ in range(3)]
    for sender in senders:
        sender.hold(120)
    assert [each.reading for each in senders] == [True, False, False]
    first.hold(0)
    assert (second.reading, third.reading) == (True, False)
    memory.sweep(1000, 1000)
    second.hold(121)
    assert not second.evicted
    memory.sweep(1000, 1000)
    assert second.evicted
    assert third.reading


def test_an_ordinary_request_never_waits_for_them():
    memory = RequestMemory(100, 50 * MIB)
    Sender(memory).hold(120)
    (ordinary := Sender(memory, claimed=MIB)).hold(120)
    assert ordinary.reading


def test_over_the_ceiling_whoever_has_stalled_longest_goes():
    evicted = []
    ledger = Ledger(3 * MIB + 100, evicted.append)
    ledger.charge("slight", 0, 100)
    for holder in "moving", "stalled", "later":
        ledger.charge(holder, 0, MIB)
    ledger.charge("moving", MIB, MIB)
    ledger.charge("new", 0, MIB)
    ledger.charge("stalled", MIB, 0)
    assert evicted == ["stalled"]


def test_modest_holders_are_passed_over_until_they_are_many():
    evicted = []
    ledger = Ledger(4 * MIB, evicted.append, modest_bytes=MIB // 4)
    ledger.charge("consumer", 0, MIB // 8)
    for holder in range(4):
        ledger.charge(holder, 0, MIB)
    assert evicted == [0]
    for holder in range(4, 12):
        ledger.charge(holder, 0, MIB // 8)
    assert evicted == [0, "consumer"]


def test_what_the_evicted_go_on_holding_is_bounded_too():
    evicted = []
    ledger = Ledger(10 * MIB, evicted.append)
    for holder in range(100):
        ledger.charge(holder, 0, MIB)
        assert (holder in evicted) == (ledger.held > 74 * MIB)


def test_a_lone_holder_may_exceed_the_ceiling():
    evicted = []
    Ledger(MIB, evicted.append).charge("alone", 0, 2 * MIB)
    assert evicted == []
