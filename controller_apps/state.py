"""The state folder: its lock, the API token, and the address at which a running controller answers."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weirgate.errors import InputError, WeirgateError


class StateFolder:
    def __init__(self, path: Path | None) -> None:
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.path = path or home / "weirgate"
        self.store = self.path / "weirgate.sqlite"
        self.token = self.path / "token"
        self.endpoint = self.path / "endpoint"
        self._lock = self.path / "lock"

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Hold the folder for one controller. The kernel frees the lock however the process ends."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            lock = self._lock.open("a+")
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}; choose another folder with --state") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise WeirgateError(
                    f"another controller (process {self._lock.read_text().strip()}) is using {self.path}; "
                    "stop it, or choose another folder with --state"
                ) from None
            self.endpoint.unlink(missing_ok=True)
            lock.truncate(0)
            print(os.getpid(), file=lock, flush=True)
            if not self.token.exists() or not self.token.read_text().strip():
                self.write(self.token, secrets.token_urlsafe(32))
            try:
                yield
            finally:
                self.endpoint.unlink(missing_ok=True)

    def write(self, path: Path, line: str) -> None:
        """Whole or not at all, and for the owner alone."""
        draft = path.with_suffix(".new")
        draft.touch(0o600)
        draft.write_text(line + "\n")
        draft.replace(path)

    def connection(self) -> tuple[str, str]:
        """The running controller's URL and token."""
        try:
            url, token = self.endpoint.read_text().strip(), self.token.read_text().strip()
            # After a crash the address may belong to another program, which must not be sent the token.
            with self._lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return url, token
        except PermissionError:
            raise WeirgateError(f"{self.path} is another user's; run this as the controller's user") from None
        except OSError:
            pass
        raise WeirgateError(
            f"no controller is running on {self.path};"
            " start one with `weirgate run`, or name its folder with --state"
        )
