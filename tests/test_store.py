import sqlite3
from contextlib import closing

import pytest

from weirgate.controller_apps.records import Rule, Sender
from weirgate.controller_apps.store import Store
from weirgate.errors import WeirgateError


def rule(number, **fields):
    device = Sender(switch="ff" * 8, port=1, mac="02:00:00:00:00:01")
    given = {"origin": "operator", "action": "quarantine", "state": "active", "created": 1, "expires": None}
    return Rule(id=number, device=device, reason="'); DROP TABLE rules; --", **given | fields)


def test_what_was_put_before_closing_is_there_on_opening(tmp_path):
    with closing(Store(tmp_path / "store")) as store:
        store.put([rule(1), rule(2)])
        store.put([rule(2, state="released", ended=5)])
    with closing(Store(tmp_path / "store")) as store:
        assert (store.saved.rules, store.saved.last_rule_id) == ([rule(1)], 2)


def test_a_write_that_fails_is_reported_and_made_later(tmp_path):
    with closing(Store(tmp_path / "store")) as store, closing(sqlite3.connect(tmp_path / "store")) as other:
        other.execute(
            "CREATE TRIGGER full BEFORE INSERT ON rules BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        )
        store.put([rule(1)])
        assert not store.wait(0.5)
        assert "disk is full" in store.problem
        other.execute("DROP TRIGGER full")
        assert store.wait(10)
        assert (store.rules(), store.problem) == ([rule(1)], None)


def test_a_damaged_store_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "store").write_bytes(b"not a database" * 100)
    with pytest.raises(WeirgateError, match="restore it from a backup"):
        Store(tmp_path / "store")
    assert (tmp_path / "store").read_bytes() == b"not a database" * 100


def test_a_store_from_a_later_version_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store")) as later:
        later.execute("PRAGMA user_version = 99")
    with pytest.raises(WeirgateError, match="later Weirgate"):
        Store(tmp_path / "store")
