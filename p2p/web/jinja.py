"""The Jinja environment of every page, and the filters that write numbers as people read them."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def environment(*packages: str) -> Environment:
    """It loads from the `templates` folders of these packages, and from this one's.

    Every value is escaped, and a misspelt name is an error rather than a blank.
    """
    jinja = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "p2p.web")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {f.__name__: f for f in (count, duration, money, score, plural, words)}
    return jinja


def count(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def money(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def score(value: float) -> str:
    """Only a perfect score is shown as 1.00."""
    return f"{min(value, 0.99) if value < 1 else value:.2f}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()
