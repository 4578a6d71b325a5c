"""Trains the live detector on generated traffic, and traces its scores for the policy to learn from."""

import numpy as np

from weirgate.detectors.evidence import GROUPS, group_of
from weirgate.detectors.features import FEATURE_NAMES
from weirgate.models.detector import Detector, DetectorCard
from weirgate.models.fitting import calibrate, fit_autoencoder, fit_classifier, fit_svm, profile
from weirgate.models.policy.environment import TRACE_STEP_S, Traces
from weirgate.training.traffic.dataset import Dataset
from weirgate.training.traffic.stage import KINDS, MIXED

# Of ordinary rows, for each normal-only model. An alarm only opens a case, so it can be generous.
ALARM_RATE = 0.05
# How much more a harmless row counts than a hostile one.
INNOCENCE_WEIGHT = 4.0

# Ten times the rate moves a feature by only a quarter, and may be all that sets a flood apart.
_STRESSED = {"rate_fast": 4.0, "rate_medium": 4.0, "size": 2.0}
_EMPHASIS = np.array([_STRESSED.get(name, 1.0) for name in FEATURE_NAMES])
_TRACE_S = 0.6
_FRESH_S = 0.03


def train_detector(
    train: Dataset, held_out: Dataset, seed: int, steps: int
) -> tuple[DetectorCard, dict[str, bytes]]:
    normal, held_out_normal = _ordinary_rows(train, seed), _ordinary_rows(held_out, seed)
    labelled = train.labels != MIXED
    weights = _row_weights(train) * np.where(train.labels > 0, 1, INNOCENCE_WEIGHT)
    graphs = {
        "autoencoder": fit_autoencoder(normal, _EMPHASIS, seed, steps // 6),
        "svm": fit_svm(normal, _EMPHASIS, seed),
        "classifier": fit_classifier(
            train.features[labelled], np.maximum(train.labels[labelled], 0), weights[labelled], seed, steps
        ),
    }
    card = DetectorCard(
        inputs=list(FEATURE_NAMES),
        kinds=list(KINDS),
        calibrations={
            "autoencoder": calibrate(graphs["autoencoder"], held_out_normal, ALARM_RATE),
            "svm": calibrate(graphs["svm"], held_out_normal, ALARM_RATE, low_is_odd=True),
        },
        profiles={name: profile(normal[group_of(normal) == index]) for index, name in enumerate(GROUPS)},
        training={"data": "generated traffic", "rows": int(labelled.sum()), "seed": seed, "steps": steps},
    )
    return card, graphs


def trace_scores(detector: Detector, data: Dataset) -> Traces:
    """The scores of each stream that raised an alarm, at even steps of time from that alarm."""
    scores = detector.score(data.features)
    evidence = np.column_stack([scores.autoencoder, scores.svm, scores.attack, data.rates_pps])
    alarm, traces, hostile = scores.alarm, [], []
    for rows in _by_stream(data):
        attacking = data.labels[rows] > 0
        if attacking.any():
            rows = rows[attacking]
        elif (data.labels[rows] == MIXED).any():
            continue
        if not alarm[rows].any():
            continue
        rows = rows[alarm[rows].argmax() :]
        if not attacking.any():
            # Of an innocent stream, keep the part that looks worst.
            rows = rows[data.times[rows] > data.times[rows[scores.attack[rows].argmax()]] - _TRACE_S / 3]
        elif data.times[rows[-1]] - data.times[rows[0]] < _TRACE_S:
            continue
        grid = data.times[rows[0]] + np.arange(0, _TRACE_S, TRACE_STEP_S)
        latest = rows[np.searchsorted(data.times[rows], grid, "right") - 1]
        traces.append(np.where((grid - data.times[latest] < _FRESH_S)[:, None], evidence[latest], np.nan))
        hostile.append(attacking.any())
    return Traces(np.array(traces, np.float32), np.array(hostile))


def judge(detector: Detector, data: Dataset) -> dict[str, float]:
    """Figures by stream. A stream is flagged once it raises an alarm at odds of an attack over 50 to 1."""
    scores = detector.score(data.features)
    flagged = scores.alarm & (scores.attack > np.log(50))
    caught, named, wronged = [], [], []
    for rows in _by_stream(data):
        attack = rows[data.labels[rows] > 0]
        if len(attack):
            caught.append(flagged[attack].any())
            named += [scores.kind[row] == data.labels[row] for row in attack[flagged[attack]][:1]]
        elif (data.labels[rows] != MIXED).all():
            wronged.append(flagged[rows].any())
    return {
        "attack_streams": len(caught),
        "attack_streams_flagged": round(float(np.mean(caught)), 4),
        "kinds_named": round(float(np.mean(named)), 4),
        "harmless_streams": len(wronged),
        "harmless_streams_flagged": round(float(np.mean(wronged)), 5),
    }


def _by_stream(data: Dataset) -> list[np.ndarray]:
    order = np.argsort(data.streams, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(data.streams[order])) + 1)


def _row_weights(data: Dataset) -> np.ndarray:
    """Long streams count little more than short ones, and most at first, when the verdict falls."""
    weights = np.zeros(len(data.labels))
    for rows in _by_stream(data):
        weights[rows] = 1 / (np.arange(len(rows)) + 10)
    return weights


def _ordinary_rows(data: Dataset, seed: int) -> np.ndarray:
    chances = _row_weights(data) * (data.labels == 0)
    rows = np.random.default_rng(seed).choice(
        len(chances), np.count_nonzero(chances) // 3, p=chances / chances.sum()
    )
    return data.features[rows]
