import numpy as np
import pytest

from weirgate.topologies.measure import outcome

OFFERED = np.arange(0, 3, 0.001)


@pytest.mark.parametrize(
    ("arrived", "expected_ms"),
    [
        (OFFERED[:41], 40),
        (OFFERED[:4], 3),
        (np.concatenate([OFFERED[:41], OFFERED[200::50]]), 40),
        (np.concatenate([OFFERED[:41], OFFERED[2_000:2_021]]), 2_020),
        (OFFERED[::5], None),
        (OFFERED, None),
    ],
    ids=["stopped", "stopped at once", "a trickle remains", "a later gap", "a fifth gets through", "never"],
)
def test_time_to_mitigate(arrived, expected_ms):
    assert outcome(OFFERED, arrived).time_to_mitigate_ms == expected_ms
