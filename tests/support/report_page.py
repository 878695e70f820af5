"""Reading the HTML report."""

import base64
import html.parser
import io
import re
from pathlib import Path

from PIL import Image


class Page(html.parser.HTMLParser):
    def __init__(self, path="out.html"):
        super().__init__()
        self.tags, self.text, self.source = [], "", Path(path).read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data if self.lasttag != "style" else ""

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def pictures(self, label):
        images = (one["src"].partition(",")[2] for one in self.all("img") if one["alt"] == label)
        return [Image.open(io.BytesIO(base64.b64decode(one))) for one in images]

    def row(self, name):
        """Return the class and the text of each mark in a file's row, with what follows it."""
        (row,) = (row for row in re.findall(r"(?s)<tr .*?</tr>", self.source) if f">{name}<" in row)
        marks = re.findall(r'<mark class="(\w+)">(.*?)</mark> ?([^<]*)', row)
        return {(kind, title): places for kind, title, places in marks}

    @property
    def methods(self):
        return html.unescape(" ".join(re.findall(r"<blockquote>(.*?)</blockquote>", self.source)))

    @property
    def rms(self):
        return [float(one) for one in re.findall(r"([\d.]+) times the noise \(", self.text)]
