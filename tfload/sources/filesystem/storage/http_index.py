"""The page on which a web server lists a folder. A page that a person wrote may leave files out, so it is not one."""

import html.parser
import re
from urllib.parse import unquote, urljoin, urlsplit

# Apache, nginx and lighttpd, then Python's http.server.
_TITLE = re.compile(rb"<title>\s*(Index of|Directory listing for) /", re.IGNORECASE)


def is_index(head: bytes) -> bool:
    return bool(_TITLE.search(head))


def children(url: str, page: bytes) -> list[tuple[str, bool]]:
    """The name of each link to something directly in the folder at `url`, and whether that is a folder."""
    links = _Links()
    links.feed(page.decode(errors="surrogateescape"))
    folder = urlsplit(url)
    names = set()
    for link in links.targets:
        target = urlsplit(urljoin(url, link))
        parent, _, name = _decoded(target.path).removesuffix("/").rpartition("/")
        if name and (target.netloc, parent) == (folder.netloc, _decoded(folder.path).removesuffix("/")):
            names.add((name, target.path.endswith("/")))
    return list(names)


def _decoded(path: str) -> str:
    return unquote(path, errors="surrogateescape")


class _Links(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)
