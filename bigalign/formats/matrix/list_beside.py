"""Finding the list of a matrix's words, which a setting names or which lies beside it."""

from __future__ import annotations

import re
from contextlib import suppress

from bigalign.files.input_file import (
    InputFile,
    here_or_beside,
    is_pipe,
    open_file,
    word_list_beside,
)
from bigalign.files.location import Location
from bigalign.messages.errors import Error

_PACKED = r"(\.(gz|bz2|xz|zst|zip))?"
_MATRIX = rf"(?i)\.(np[yz]|safetensors){_PACKED}"


def word_list_of(location: Location | None, settings: dict[str, str]) -> InputFile | None:
    """Open the list that #words= names, or else a.npy.words.txt or a.words.txt beside a.npy."""
    if location is None:
        return None
    found, ours = None, word_list_beside(location)
    if named := settings.get("words"):
        found = open_file(here_or_beside(named, location))
    elif not is_pipe(location) and settings.get("key") != "":
        if _exists(ours):
            found = InputFile(ours)
            if b"\t" in found.head:  # Then it isn't as we wrote it, and may need settings.
                found.label = f"{location}#words={ours.name}"
        elif re.search(f"{_MATRIX}$", location.name) and (short := _by_stem(location)):
            # Errors offer settings for the list, and these go after its name.
            found = InputFile(short, label=f"{location}#words={short.name}")
    if found:
        is_ours = found.location == ours or re.search(rf"{_MATRIX}\.words\.txt$", found.name)
        if is_ours and b"\t" not in found.head:
            found.settings.setdefault("column", "line")
        found.settings |= {name: settings[name] for name in ("column", "order") if name in settings}
    return found


def refuse_unused_list(location: Location | None, settings: dict[str, str]) -> None:
    """Refuse to pair rows by position when a list beside them may hold their words.

    A format that can have words of its own doesn't take such a list unasked.
    """
    if location is None or is_pipe(location) or "key" in settings:
        return
    if found := _by_stem(location):
        mark = "," if settings else "#"
        raise Error(
            f"{location} has no words, and {found.name} beside it may hold them. Add to the path "
            f"{mark}words={found.name} to use them, or an empty {mark}key= to pair by position."
        )


def _by_stem(matrix: Location) -> Location | None:
    """Return a.words.txt for a.EXTENSION, if there is one."""
    stem = re.sub(rf"(?i)\.\w+{_PACKED}$", "", matrix.name)
    # A link's list lies beside the link, as in a cache of models whose files are named by hash.
    folder = Location.of(matrix.parent.label) if matrix.is_local else matrix.parent
    found = word_list_beside(folder / stem)
    return found if _exists(found) else None


def _exists(location: Location) -> bool:
    with suppress(PermissionError):  # S3's answer for a missing key, to those who can't list.
        return location.exists()
    return False
