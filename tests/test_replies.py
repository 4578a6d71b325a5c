import contextlib
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from weirgate.controller_apps.openflow import messages as m
from weirgate.controller_apps.openflow.replies import ProtocolError, Statistics, check_hello, read_packet_in

ENTRIES = [wire.flow_entry(n, 10 * n, match_fields=1 + n % 3) for n in range(2_000)]


def parts(xid, entries=ENTRIES):
    return [
        wire.flows(entries[at : at + 500], xid=xid, more=at + 500 < len(entries))
        for at in range(0, len(entries), 500)
    ]


def test_two_switches_replies_in_interleaved_parts_are_each_read_whole():
    first, second = Statistics(), Statistics()
    read = [
        (first.add(5, a), second.add(5, b)) for a, b in zip(parts(5), parts(5, ENTRIES[::-1]), strict=True)
    ]
    assert read[:-1] == [(None, None)] * 3
    assert read[-1][0].cookies.tolist() == read[-1][1].cookies.tolist()[::-1] == list(range(2_000))
    assert read[-1][0].packets.tolist() == list(range(0, 20_000, 10))


def test_a_reply_whose_last_part_is_lost_is_never_read():
    statistics = Statistics()
    assert [statistics.add(5, part) for part in parts(5)[:-1]] == [None] * 3
    assert [statistics.add(6, part) for part in parts(6)][-1].cookies.tolist() == list(range(2_000))


def test_port_and_meter_counters():
    ports = Statistics().add(1, wire.multipart(4, struct.pack("!I4x12Q2I", 9, 1, 2, 3, 2**64 - 1, *[0] * 10)))
    assert (ports.numbers.tolist(), ports.totals.tolist()) == ([9], [[1, 2, 3, 2**64 - 1]])
    banded = struct.pack("!IH6xIQQII2Q", 4, 56, 1, 90, 9_000, 0, 0, 30, 3_000)
    meters = Statistics().add(1, wire.multipart(9, banded + struct.pack("!IH6xIQQII", 5, 40, 1, 9, 9, 0, 0)))
    assert (meters.ids.tolist(), meters.dropped.tolist()) == ([4, 5], [[30, 3_000], [0, 0]])


def test_a_packet_ins_port_is_found_behind_other_fields():
    assert read_packet_in(wire.packet_in(7, b"x" * 500)) == m.Sample(7, 500, b"x" * 160)


@pytest.mark.parametrize(
    "body",
    [
        wire.flow_entry(1, 1, instruction_length=0),
        wire.flow_entry(1, 1, instruction_length=64),
        bytes(56),
        ENTRIES[0][:-8],
    ],
    ids=["zero-length instruction", "long instruction", "zero-length entry", "cut short"],
)
def test_an_impossible_length_is_an_error(body):
    with pytest.raises(ProtocolError):
        Statistics().add(1, wire.flows([ENTRIES[0], body]))


@settings(max_examples=500)
@given(
    st.sampled_from([1, 4, 9, 11]),
    st.lists(st.tuples(st.integers(0, 143), st.integers(0, 255))),
    st.integers(0, 144),
)
def test_a_damaged_message_is_read_or_refused_and_never_hangs(kind, damage, length):
    def damaged(whole):
        data = bytearray(whole.ljust(144, b"\0"))
        for at, value in damage:
            data[at] = value
        return bytes(data[:length])

    with contextlib.suppress(ProtocolError):
        event = Statistics().add(1, wire.multipart(kind, damaged(ENTRIES[0] * 2)))
        assert not isinstance(event, m.FlowCounters) or len(event.cookies) <= 2
    with contextlib.suppress(ProtocolError):
        assert len(read_packet_in(damaged(wire.packet_in(7, b"x" * 60))).frame) < length
    with contextlib.suppress(ProtocolError):
        check_hello(damaged(wire.message(0, struct.pack("!HHI", 1, 8, 16))))
