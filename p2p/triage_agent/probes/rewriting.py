"""Fixes a reward file by adding to its end, so that the author's own lines stay as they are."""

WRAPPER = """{source}


# Added by triage. {why}
def reward(s, p, mem, before=reward):
    terms = before(s, p, mem)
    return terms | {{{entry}}}
"""


def with_terms(source: str | None, why: str, entry: str) -> str | None:
    """`entry` is a dict item in Python, which may read `terms`. The stock reward has no file to fix."""
    return None if source is None else WRAPPER.format(source=source.rstrip(), why=why, entry=entry)
