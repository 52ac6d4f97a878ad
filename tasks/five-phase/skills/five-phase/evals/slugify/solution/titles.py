"""Helpers for page titles."""

import re
import unicodedata


def shorten(title, width):
    return title if len(title) <= width else title[: width - 3] + "..."


def slugify(title):
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))
