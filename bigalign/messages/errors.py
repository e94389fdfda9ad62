"""What goes wrong, and the wording that messages share."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bigalign.messages.finding import Finding

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z-]*)(?: (\w(?:[\w.-]*\w)?))?")

# Messages are written with flags. Each option enters its keyword here, with the values that a
# message may name: True for a switch, or its choices.
KEYWORDS: dict[str, tuple[object, ...]] = {}


def with_keywords(message: str) -> str:
    """Rewrite a message's flags as Python keywords: `--method ridge` becomes method='ridge'."""

    def keyword(found: re.Match[str]) -> str:
        name, following = found[1].replace("-", "_"), found[2]
        name += "_" * (f"{name}_" in KEYWORDS)
        if name not in KEYWORDS:
            return found[0]
        if following and following.replace(".", "").isdigit():
            return f"{name}={following}"
        if following and (following in KEYWORDS[name] or following[0].isdigit()):
            return f"{name}={following!r}"
        spelt = f"{name}=True" if True in KEYWORDS[name] else f"`{name}`"
        return f"{spelt} {following}" if following else spelt

    return _FLAG.sub(keyword, message)


class Error(Exception):
    """Bad input or a failed run. The message names the place, the cause and the way out."""

    @property
    def message(self) -> str:
        """As the command line prints it, with flags in place of keywords."""
        return Exception.__str__(self)

    def __str__(self) -> str:
        return with_keywords(self.message)


class UsageError(Error):
    """Options that are wrong whatever the data."""


class PoorFit(Error):
    """A check or a gate failed, so nothing was written.

    `.findings` says what was found, `.check` names the first, and `.map` is any rejected map.
    """

    def __init__(self, message: str, map: Any = None, findings: Sequence["Finding"] = ()) -> None:
        super().__init__(message)
        self.map, self.findings = map, list(findings)
        self.check = findings[0].check if findings else None


class TryLater(Error):
    """Nothing was changed, and the same command may work later, as after a lock or a lost race."""


class UnknownWord(Error, KeyError):
    """A word that an embedding doesn't have."""


class DataWarning(UserWarning):
    """Something about the data or the fit that deserves a look."""


def quote(word: str) -> str:
    """Quote a user's word for a message, shortened and with control characters escaped."""
    return repr(word if len(word) <= 60 else word[:57] + "...")


def printable(text: str) -> str:
    """Text that can neither steer a terminal nor break a line or a column."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def unescaped(text: str) -> str:
    """Undo the escapes that `printable` makes."""

    def control(found: re.Match[str]) -> str:
        character = found[0].encode().decode("unicode_escape")
        return character if _CONTROLS.match(character) else found[0]

    return re.sub(r"\\([tnr]|x[0-9a-f]{2}|u[0-9a-f]{4})", control, text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def choose_one(
    name: str,
    settings: dict[str, str],
    setting: str,
    noun: str,
    candidates: list[str],
    default: str | None = None,
) -> str:
    """Return what `#setting=` names, or else the default, or else the only candidate."""
    wanted = settings.get(setting, candidates[0] if len(candidates) == 1 else default)
    if wanted in candidates:
        return wanted
    if not candidates:
        raise Error(f"{name} has no {noun}. Check that it holds an embedding.")
    problem = (
        f"has more than one {noun}" if wanted is None else f"has no {noun} named {quote(wanted)}"
    )
    listed = ", ".join(map(quote, candidates[:20]))
    joint = "," if settings.keys() - {setting} else "#"
    advice = f"Add {joint}{setting}=NAME to the path, with one of: {listed}."
    if setting == "key" and noun.startswith("column") and len(candidates) > 1:
        advice += " If only several together tell the rows apart, join their names with +."
    raise Error(f"{name} {problem}. {advice}")
