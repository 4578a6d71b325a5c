"""Shares out the packets that a port's sampling cap left out among the streams at that port.

Samples alone would mislead. The cap lets the first packet through after each pause, so a slow, steady
stream is sampled far more than its share beside a bursty one, and would be taken for a flood. The meter
also counts the bytes that it left out, and their mean size shows whose packets they were.
"""

import numpy as np

# One lucky sample must earn a stream nothing, and a stream with no recent sample may still be sending.
_CHANCE_SAMPLES = 2.0
_FLOOR_SAMPLES = 0.05
# Sizes closer than this many bytes tell streams apart no better than the samples do.
_SIZE_NOISE = 3.0


def apportion(
    ports: np.ndarray, samples: np.ndarray, sizes: np.ndarray, packets: np.ndarray, octets: np.ndarray
) -> np.ndarray:
    """Each stream's unsampled packets.

    `ports`, recent `samples` and mean `sizes` are by stream; the unsampled `packets` and `octets` by port.
    """

    def at_port(values: np.ndarray) -> np.ndarray:
        return np.bincount(ports, values)[ports]

    share = np.maximum(samples - _CHANCE_SAMPLES, _FLOOR_SAMPLES)
    share /= at_port(share)
    unseen_size = octets[ports] / packets[ports]
    # Tilt the shares, as little as will do, until they give the mean size that the meter saw.
    for _ in range(4):
        mean = at_port(share * sizes)
        variance = at_port(share * (sizes - mean) ** 2) + _SIZE_NOISE**2
        share *= np.maximum(1 + (sizes - mean) * (unseen_size - mean) / variance, 1e-9)
        share /= at_port(share)
    # What no mix of the known streams explains belongs to one that has not been sampled.
    mean = at_port(share * sizes)
    explained = np.minimum(mean, unseen_size) / np.maximum(np.maximum(mean, unseen_size), 1)
    return packets[ports] * share * explained
