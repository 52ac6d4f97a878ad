"""Helpers for page titles."""


def shorten(title, width):
    return title if len(title) <= width else title[: width - 3] + "..."
