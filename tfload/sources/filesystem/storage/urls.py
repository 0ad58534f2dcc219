"""The parts of a URL, and a form of it that can be shown.

Everything outside the stores holds the masked form, so no message can print a password or a signature.
"""

import os
import re
import threading
from urllib.parse import quote, unquote

from tfload.errors import DataError

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_FILE_URL = re.compile(r"file:(//localhost(?=/)|//|(?=/))", re.IGNORECASE)
_CHAIN = re.compile(r"[^?]*::[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^/:@\s\[]*:)([^/\s]+)(?=@)")
_SIGNATURE = re.compile(
    r"([?&][\w.-]*(?:sig|token|key|credential|secret|passw|auth|jwt|hmac|policy)[\w.-]*=)([^&#\s]+)", re.IGNORECASE
)
_MASK = re.compile(r"<secret-\d+>")
_masks: dict[str, str] = {}
_secrets: dict[str, str] = {}
_lock = threading.Lock()


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def scheme(url: str) -> str:
    return url.partition("://")[0].lower()


def is_http(name: str) -> bool:
    return is_url(name) and scheme(name) in ("http", "https")


def canonical(name: str) -> str:
    """What the user wrote, as a plain path or a masked URL."""
    if start := _FILE_URL.match(name):
        path = name[start.end() :]
        if os.path.exists(path):
            return path
        return unquote(path, errors="surrogateescape")
    if _CHAIN.match(name):
        raise DataError(f"{masked(name)}: fsspec's chains of URLs are not read. Name the file itself, or unpack it.")
    if not is_url(name):
        return name
    return masked(scheme(name) + name[name.index("://") :])


def masked(text: str) -> str:
    """Replace each password and signature with a numbered stand-in, which `unmasked` turns back in this process."""

    def mask(match: re.Match[str]) -> str:
        before, secret = match.groups()
        if _MASK.fullmatch(secret):
            return match[0]
        with _lock:
            stand_in = _masks.setdefault(secret, f"<secret-{len(_masks) + 1}>")
            _secrets[stand_in] = secret
        return before + stand_in

    start, mark, query = _PASSWORD.sub(mask, text).partition("?")
    return start + _SIGNATURE.sub(mask, mark + query)


def unmasked(url: str) -> str:
    return _MASK.sub(lambda match: _secrets.get(match[0], match[0]), url)


def split_query(url: str) -> tuple[str, str]:
    """Outside HTTP a question mark is a wildcard, unless it starts a query such as S3's ?versionId=."""
    start = re.search(r"[?#]" if is_http(url) else r"\?\w+=", url)
    if start is None:
        return url, ""
    return url[: start.start()], url[start.start() :]


def split_path(url: str) -> tuple[str, list[str]]:
    """The URL of the top folder, and the decoded names below it. A bucket is a name, and a host is not."""
    address, query = split_query(url)
    host, *names = address.partition("://")[2].split("/")
    if is_http(url):
        names = [unquote(name, errors="surrogateescape") for name in names]
    elif host and not re.search("[:@]", host):
        return f"{scheme(url)}://{query}", [name for name in (host, *names) if name]
    return f"{scheme(url)}://{host}/{query}", [name for name in names if name]


def join(folder: str, name: str) -> str:
    address, query = split_query(folder)
    if is_http(folder):
        name = quote(name, safe="", errors="surrogateescape")
    if not address.endswith("/"):
        address += "/"
    return address + name + query


def file_name(url: str) -> str:
    name = split_query(url)[0].rpartition("/")[2]
    if is_http(url):
        return unquote(name, errors="surrogateescape")
    return name


def with_suffix(name: str, suffix: str) -> str:
    """The file beside this one whose name goes on with `suffix`."""
    if not is_url(name):
        return name + suffix
    address, query = split_query(name)
    # Over HTTP the query may be what grants access. Elsewhere it names a version of the one file.
    if is_http(name):
        return address + suffix + query
    return address + suffix
