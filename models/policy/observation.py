"""What is remembered about each suspect, and what of it the policy sees.

The controller and the training environment both keep their suspects in SUSPECT rows, and change them
only through these functions.
"""

import numpy as np

from weirgate.models.policy.ladder import Step

# A restricted or silent suspect is reconsidered this often; a watched one at each new piece of evidence.
DECISION_S = 0.25
# The time that the evidence which opens a suspect is taken to cover.
FIRST_EVIDENCE_S = 0.01

_TREND_S = 0.03
_ODDS_LIMIT = 12.0

SUSPECT = np.dtype(
    [
        ("step", "i8"),
        ("age_s", "f8"),
        ("quiet_s", "f8"),  # since its traffic last looked like an attack
        ("hostile_s", "f8"),  # how long it has looked like one in all
        ("autoencoder", "f8"),
        ("svm", "f8"),
        ("attack", "f8"),
        ("attack_trend", "f8"),
        ("rate_pps", "f8"),
        ("escapes", "i8"),  # rules that already cover other attack traffic of the same sender
    ]
)

OBSERVATION_NAMES = (
    "autoencoder",
    "svm",
    "attack",
    "attack_trend",
    "rate",
    "age",
    "quiet",
    "hostile",
    "escapes",
    *(f"at_{step.label}" for step in Step if step is not Step.RELEASE),
)


def note_evidence(suspects: np.ndarray, evidence: np.ndarray, elapsed_s: np.ndarray) -> None:
    """Advance `suspects` (n,) by `elapsed_s` (n,).

    `evidence` is (n, 4): the two novelty scores, the log-odds of an attack and the packet rate, or NaN
    for a suspect that sent too little to be scored.
    """
    evidence = np.where(np.isnan(evidence), [-1.0, -1.0, -_ODDS_LIMIT, 0.0], evidence)
    suspects["autoencoder"], suspects["svm"], attack, suspects["rate_pps"] = evidence.T
    suspects["attack"] = attack = np.clip(attack, -_ODDS_LIMIT, _ODDS_LIMIT)
    suspects["attack_trend"] += (attack - suspects["attack_trend"]) * -np.expm1(-elapsed_s / _TREND_S)
    suspects["age_s"] += elapsed_s
    suspects["hostile_s"] += elapsed_s * (attack > 0)
    suspects["quiet_s"] = np.where(attack > 0, 0, suspects["quiet_s"] + elapsed_s)


def observe(suspects: np.ndarray) -> np.ndarray:
    """(n, OBSERVATION_NAMES) as float32, each between -1 and 1."""
    columns = [
        suspects["autoencoder"] / 3,
        suspects["svm"] / 3,
        (suspects["attack"] - 4) / 6,
        suspects["attack_trend"] / 6,
        np.log10(suspects["rate_pps"] + 1) / 5,
        np.log10(suspects["age_s"] * 100 + 1) / 3,
        suspects["quiet_s"] / 3 - 1,
        np.log10(suspects["hostile_s"] * 100 + 1) / 3,
        suspects["escapes"] - 1,
        *(suspects["step"] == np.arange(Step.RELEASE)[:, None]),
    ]
    return np.clip(np.array(columns, np.float32).T, -1, 1)
