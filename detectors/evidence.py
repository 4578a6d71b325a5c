"""Says which features made a stream look like an attack, and how far they were from normal."""

from dataclasses import dataclass

import numpy as np

from weirgate.detectors.features import FEATURE_NAMES, FEATURES
from weirgate.models.detector import Detector

# Normal means something else for each protocol, so each has its own profile.
GROUPS = ("tcp", "udp", "icmp", "other")

_GROUP_COLUMNS = [FEATURE_NAMES.index(name) for name in GROUPS[:-1]]
# These tell how much was seen, not what it was like.
_UNTOLD = [
    FEATURE_NAMES.index(name)
    for name in ("age", "samples", "volume", "sample_share", "rate_medium", "rate_slow")
]
_TOLD = 4
_MIN_SPREAD = 0.02


@dataclass(frozen=True)
class Deviation:
    feature: str
    meaning: str
    value: float
    normal: float
    is_share: bool
    spreads_from_normal: float

    def __str__(self) -> str:
        if self.is_share:
            return f"{self.value:.0%} {self.meaning} (normal {self.normal:.0%})"
        value, normal = (
            f"{each:,.0f}" if each >= 10 else f"{each:.2f}" for each in (self.value, self.normal)
        )
        return f"{value} {self.meaning} (normal {normal})"


def group_of(features: np.ndarray) -> np.ndarray:
    """Each row's index into GROUPS."""
    shares = features[..., _GROUP_COLUMNS]
    return np.where(shares.max(axis=-1) > 0.5, shares.argmax(axis=-1), len(GROUPS) - 1)


def explain(detector: Detector, features: np.ndarray) -> list[Deviation]:
    """The features of one row that weighed most with the classifier."""
    group = GROUPS[group_of(features)]
    normal = detector.card.profiles[group]
    weights = detector.weigh(features, group)
    weights[_UNTOLD] = 0
    return [
        Deviation(
            FEATURES[column].name,
            FEATURES[column].meaning,
            round(FEATURES[column].quantity(float(features[column])), 3),
            round(FEATURES[column].quantity(normal.median[column]), 3),
            FEATURES[column].span is None,
            round(
                (float(features[column]) - normal.median[column]) / max(normal.spread[column], _MIN_SPREAD), 1
            ),
        )
        for column in np.argsort(-weights)[:_TOLD].tolist()
        if weights[column] > 0.05 * weights.max()
    ]
