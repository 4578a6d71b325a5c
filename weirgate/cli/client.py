"""Calls the API of the controller that runs on a state folder."""

import json
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from weirgate.controller_apps.state import StateFolder
from weirgate.errors import InputError, WeirgateError

_TIMEOUT_S = 20


def call(state: Path | None, path: str, body: dict[str, Any] | None = None) -> Any:
    url, token = StateFolder(state).connection()
    request = urllib.request.Request(
        f"{url}/api/v1/{path}",
        None if body is None else json.dumps(body).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    # A proxy from the environment must never be handed the token.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=_TIMEOUT_S) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        detail = (
            json.load(error)["detail"] if error.headers.get_content_type() == "application/json" else error
        )
        raise (InputError if error.code in (400, 413, 422) else WeirgateError)(str(detail)) from None
    except OSError as error:
        raise WeirgateError(
            f"the controller at {url} does not answer: {getattr(error, 'reason', error)}"
        ) from None
