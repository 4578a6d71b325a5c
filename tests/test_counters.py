import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weirgate.detectors.apportion import apportion
from weirgate.detectors.counters import MAX_RATE, Counters


def rates(totals, every_s=0.02):
    counters, key = Counters(1), np.array([7], np.uint64)
    return np.array(
        [
            counters.read(key, np.array([[total]], np.uint64), n * every_s)[0, 0]
            for n, total in enumerate(totals)
        ]
    )


def test_a_live_counter_gives_its_rate():
    assert rates([0, 20, 40, 60, 160, 160, 160])[2:] == pytest.approx([1_000, 1_000, 5_000, 5_000, 0])


@given(st.floats(0, 20))
def test_a_counter_that_refreshes_every_twenty_seconds_never_spikes(phase_s):
    seen = rates([10**6 + 20_000 * int((n * 0.1 + phase_s) // 20) for n in range(800)], 0.1)
    assert seen.max() == pytest.approx(1_000, rel=0.02)
    assert seen[-1] == pytest.approx(1_000, rel=0.02)


@pytest.mark.parametrize("odd", [0, 2**64 - 1, 2**63], ids=["reset", "unsupported", "jump"])
def test_an_odd_reading_gives_no_spike(odd):
    seen = rates([500, 520, 540, odd, 20, 40, 60] if odd == 0 else [500, 520, 540, odd, 580, 600, 620])
    assert 0 <= seen.min() <= seen.max() == pytest.approx(1_000)
    assert seen[-1] == pytest.approx(1_000)


@given(st.lists(st.dictionaries(st.integers(0, 3), st.integers(0, 2**64 - 1)), max_size=12))
def test_no_readings_give_a_negative_or_impossible_rate(readings):
    counters = Counters(1)
    for n, reading in enumerate(readings):
        keys, totals = (np.array(list(each), np.uint64) for each in (reading, reading.values()))
        seen = counters.read(keys, totals[:, None], n * 0.02)
        assert ((seen >= 0) & (seen < MAX_RATE)).all()


def test_an_entry_that_appears_with_a_history_gives_no_spike():
    counters = Counters(1)
    for n in range(4):
        counters.read(np.array([1], np.uint64), np.array([[20 * n]], np.uint64), n * 0.02)
    seen = counters.read(np.array([2, 1], np.uint64), np.array([[10**6], [80]], np.uint64), 0.08)
    assert seen[:, 0] == pytest.approx([0, 1_000])


@pytest.mark.parametrize("small", [0, 300, 1_000])
def test_unsampled_packets_go_to_the_stream_whose_size_they_have(small):
    octets = small * 98 + (1_000 - small) * 1_442
    shared = apportion(
        np.array([0, 0]), np.array([9.0, 3.0]), np.array([98.0, 1_442]), np.array([1_000]), np.array([octets])
    )
    assert shared == pytest.approx([small, 1_000 - small], abs=5)
