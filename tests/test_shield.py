import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from weirgate.models.policy.ladder import Step
from weirgate.models.policy.observation import SUSPECT
from weirgate.models.policy.shield import ESCAPES_FOR_DEVICE, FACTS, HOLD_S, LIFT_S, shield


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_whatever_a_policy_wants_the_promises_hold(seed):
    random, count = np.random.default_rng(seed), 20_000
    suspects, facts = np.zeros(count, SUSPECT), np.zeros(count, FACTS)
    suspects["step"], suspects["escapes"] = random.integers(Step.RELEASE, size=(2, count))
    suspects["quiet_s"], suspects["hostile_s"] = random.choice([0, 0.5, 2, 11], (2, count))
    suspects["autoencoder"], suspects["svm"], suspects["attack"] = random.normal(0.5, 1, (3, count))
    for name in FACTS.names:
        facts[name] = random.random(count) < 0.15
    wanted = random.integers(len(Step), size=count)

    step, before = shield(wanted, suspects, facts), suspects["step"]
    restricts = (step > Step.WATCH) & (step < Step.RELEASE)
    whole, stronger = restricts & (step >= Step.THROTTLE_DEVICE), restricts & (step > before)
    assert not (whole & (facts["victim"] | facts["gateway"] | facts["protected"])).any()
    spared = facts["sweeping_conversation"] & (facts["victim"] | facts["gateway"] | facts["protected"])
    assert not (restricts & spared).any()
    assert not ((step == Step.SHUT_PORT) & facts["shared_port"]).any()
    assert not ((step == Step.DROP_CONVERSATION) & facts["mixed_conversation"]).any()
    assert not (restricts & (facts["pardoned"] | (suspects["quiet_s"] > LIFT_S))).any()
    assert not (
        stronger & ((suspects["attack"] <= 0) | (np.maximum(suspects["autoencoder"], suspects["svm"]) <= 0))
    ).any()
    assert not (stronger & (step > wanted)).any()
    assert not (stronger & whole & (suspects["escapes"] < ESCAPES_FOR_DEVICE)).any()
    assert not (whole & (before < Step.THROTTLE_DEVICE) & facts["no_quarantine_left"]).any()
    unhindered = ~np.logical_or.reduce([facts[name] for name in FACTS.names])
    under_attack = unhindered & (before > Step.WATCH) & (suspects["quiet_s"] < HOLD_S)
    assert (restricts & (step >= before))[under_attack].all()
    assert set(step[unhindered]) == set(Step), "with nothing in the way, every step can be taken"
