"""Find what is broken in a built site."""

from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class _Scan(HTMLParser):
    """One page's anchors and internal links, and the faults that need no other page to see."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str] = {""}  # a link with no anchor
        self.links: set[str] = set()
        self.faults: list[str] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self.anchors.add(attributes.get("id", ""))
        link = attributes.get("href") or attributes.get("src", "")
        if not urlsplit(link).scheme and not link.startswith("//"):
            self.links.add(link)
        elif tag != "a" and not link.startswith("data:"):
            self.faults.append(f"needs the network for {link}")
        if tag == "img" and not attributes.get("alt"):
            self.faults.append(f"no alt text for {link[:60]}")
        if tag == "span" and "math" in attributes.get("class", "").split():
            self.faults.append(f"a formula that did not become MathML, line {self.getpos()[0]}")


def faults(site: Path) -> list[str]:
    """Dead links and anchors, pictures with no alt text, bare TeX and remote assets."""
    site = site.resolve()
    scans = {path: _Scan(path) for path in sorted(site.rglob("*.html"))}
    found = []
    for path, scan in scans.items():
        for link in sorted(scan.links):
            url = urlsplit(link)
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            if target.is_dir():
                target /= "index.html"
            if not (target.is_file() and target.is_relative_to(site)):
                scan.faults.append(f"dead link {link}")
            elif target in scans and unquote(url.fragment) not in scans[target].anchors:
                scan.faults.append(f"dead anchor {link}")
        found += [f"{path.relative_to(site)}: {fault}" for fault in scan.faults]
    return found
