"""Reading a page as a person would: its text and its tables."""

from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlsplit
from xml.etree.ElementTree import TreeBuilder

HOSTILE = "<script>alert(1)</script>"
HOSTILE_NAME = "<script>alert(2)<b>&\"'.jsonl"
"""A file's name can hold no slash."""

_VOID = ("meta", "input", "wbr")


class Page(HTMLParser):
    shown = staticmethod(lambda html: html)

    def __init__(self, html):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(self.shown(html))
        self.root = self._builder.close()

    def handle_starttag(self, tag, attrs):
        self._builder.start(tag, dict(attrs))
        if tag in _VOID:
            self._builder.end(tag)

    def handle_endtag(self, tag):
        assert self._builder.end(tag).tag == tag

    def handle_data(self, data):
        self._builder.data(data)

    def all(self, path):
        return self.root.findall(f".//{path}")

    def texts(self, path):
        return [words(one) for one in self.all(path)]

    def text(self, id=None):
        """Of the element with that id, or of the whole page. None where there is none."""
        return next(iter(self.texts(f"*[@id='{id}']" if id else "main")), None)

    def rows(self, id):
        return [list(map(words, row)) for row in self.all(f"*[@id='{id}']//tbody/tr")]

    def links(self, path):
        """The query of each link, by its text."""
        hrefs = {words(one): one.get("href") for one in self.all(path)}
        return {text: dict(parse_qsl(urlsplit(href).query)) for text, href in hrefs.items()}

    @property
    def tiles(self):
        tiles = self.all("dl[@class='tiles']/div")
        return {words(name): list(map(words, value)) for name, value in tiles}


def words(element):
    return " ".join("".join(element.itertext()).split())


def split_rows(manifest):
    """How the table of splits must begin, given the JSON of a manifest."""
    fields = ("num_examples", "num_documents", "num_tokens")
    return [[name, *(f"{one[f]:,}" for f in fields)] for name, one in manifest["splits"].items()]
