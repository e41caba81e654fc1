"""A client of a running station's JSON API."""

import http.client
from typing import Any
from urllib.parse import urlsplit

import msgspec

from adrost_base.errors import InputError
from topside.console.address import ConsoleAddress

_TIMEOUT_S = 10.0


def call_api(address: ConsoleAddress, path: str, body: object = None) -> dict[str, Any]:
    """Send a POST if there is a `body`, and otherwise a GET."""
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {address.token or '-'}"}
    connection = http.client.HTTPConnection(urlsplit(address.url).netloc, timeout=_TIMEOUT_S)
    try:
        if body is None:
            connection.request("GET", path, headers=headers)
        else:
            connection.request("POST", path, msgspec.json.encode(body), headers)
        response = connection.getresponse()
        response_body = msgspec.json.decode(response.read(), type=dict[str, Any])
    except (OSError, http.client.HTTPException, msgspec.MsgspecError) as error:
        raise InputError(
            f"no station answers at {address.url}; `adrost topside` must be running, with its web console"
        ) from error
    finally:
        connection.close()
    if response.status != http.client.OK:
        raise InputError(str(response_body.get("error", response.reason)))
    return response_body
