"""The folder of `unify`, which holds one space however many runs write to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bigalign.arguments.options import PathName
from bigalign.engine.running.owner import new_token, own_cleanup
from bigalign.files.location import Location
from bigalign.formats.zarr.hub_store import members_of
from bigalign.formats.zarr.store import Store, record_of
from bigalign.job.job import Job
from bigalign.job.lease import SUFFIX, Lease, require_unlocked
from bigalign.messages.errors import Error, quote


class HubFolder:
    """A folder whose space one run makes alone, and any number of runs add to at once.

    The first kind locks the folder, and the second its own stores. Each looks for the other's
    locks only once it holds its own, so they can't both miss each other.
    """

    def __init__(self, location: Location) -> None:
        self._location, self._space = location, location / "unify"
        self._lease: Lease | None = None

    @classmethod
    @contextmanager
    def opened(
        cls, name: PathName | None, *, adds: bool, dry_run: bool
    ) -> Iterator[HubFolder | None]:
        """Make the folder for a block, and lock it unless the run only adds to it."""
        if name is None:
            yield None
            return
        place = Location.of(name)
        place.require_writable()
        if str(place) == "-" or (place.exists() and (not place.is_folder() or record_of(place))):
            raise Error(f"{place} is not a folder that stores can be put in. Choose another name.")
        folder = cls(place)
        if dry_run:
            yield folder
            return
        with own_cleanup() as cleanup:
            if not place.exists():
                cleanup.callback(folder._remove_if_empty)
            place.make_folder()
            if adds:
                require_unlocked(folder._space, place)
            else:
                folder._lease = Lease(folder._space, new_token(), place, place)
                cleanup.callback(folder._lease.release)
                folder._require_no_additions()
            yield folder

    def hub(self) -> tuple[str, str]:
        """Return the name of the hub, and the method that made its space."""
        members = self.members().items()
        hubs = [(name, each["method"]) for name, each in members if each["hub"] == name]
        if len(hubs) != 1:
            raise Error(
                f"{self._location} doesn't hold one finished hub. Run unify without --add first."
            )
        return hubs[0]

    def keep_one_space(self, job: Job, names: Collection[str]) -> None:
        """Refuse a job whose stores would lie beside those of another space."""

        def check() -> None:
            if self._lease is None:  # The job itself notices if its hub has been replaced.
                require_unlocked(self._space, self._location)
                return
            self._lease.confirm()
            if not is_up_to_date and (others := self.members().keys() - set(names)):
                raise Error(
                    f"{self._location} holds {quote(min(others))} from another run, in a space of "
                    "its own. Pass --add to join that space, or choose another folder."
                )

        is_up_to_date = job.is_up_to_date
        check()
        job.last_checks.append(check)  # A run that was paused may have had its locks ignored.

    def _require_no_additions(self) -> None:
        for name in self._location.children() if self.members() else ():
            if name.endswith(f".zarr{SUFFIX}"):
                require_unlocked(self._location / name.removesuffix(SUFFIX))

    def members(self) -> dict[str, dict[str, Any]]:
        """Return the summary of each finished store that `unify` has written here."""
        return {name: each["summary"] for name, each in members_of(self._location).items()}

    def stores(self, names: Collection[str]) -> dict[str, Store]:
        """Open some of the members."""
        records = members_of(self._location) if names else {}
        return {name: Store(self._location / f"{name}.zarr", records[name]) for name in names}

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            if self._location.is_empty():
                self._location.remove()
