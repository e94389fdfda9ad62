"""One writer to an output: a lock file beside it, kept fresh by a heartbeat."""

from __future__ import annotations

import json
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bigalign.engine.running.owner import TOKEN, is_dead_local_process
from bigalign.engine.running.scratch import PREFIX
from bigalign.files.location import Location
from bigalign.files.transfers import together
from bigalign.messages.errors import Error, TryLater, quote

HEARTBEAT_SECONDS = 10
STALE_SECONDS = 60
SUFFIX = ".lock"


class Lease:
    """Holds an output's lock, after taking it over from a dead run if need be.

    Messages name `stands_for`, if the lock guards more than the output of its own name.
    """

    def __init__(
        self,
        output: Location,
        token: str,
        scratch_parent: Location,
        stands_for: Location | None = None,
    ) -> None:
        self._output, self._token, self._lock = output, token, output.plus(SUFFIX)
        self._scratch_parent, self._guarded = scratch_parent, stands_for or output
        self._released = threading.Event()
        # A draft that is listed before the lock is ours has no live owner once it is.
        steps: list[Callable[[], Any]] = [self._acquire, self._drafts]
        for draft in together(steps)[1]:
            draft.remove()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def _content(self) -> bytes:
        owner = {"bigalign": self._token, "host": socket.gethostname(), "heartbeat": time.time()}
        return json.dumps(owner).encode()

    def _acquire(self) -> None:
        try:
            self._lock.write_new(self._content())
        except FileExistsError:
            self._take_over()

    def _take_over(self) -> None:
        holder = _holder(self._lock)
        if holder and holder["bigalign"] != self._token:  # A repeated request can meet its own.
            _require_dead(holder, self._guarded)
            for parent in {self._scratch_parent, self._output.parent}:
                (parent / f"{PREFIX}{holder['bigalign']}").remove()
        # Of two runs that take over at once, the one that wrote last wins.
        self._lock.write(self._content())
        time.sleep(0.1)
        self.confirm()

    def _drafts(self) -> list[Location]:
        """List this output's temporary files."""
        draft = re.compile(
            rf"{re.escape(self._output.url.rpartition('/')[2])}\.{TOKEN.pattern}\.partial"
        )
        folder = self._output.parent
        return [folder / name for name in folder.children() if draft.match(name)]

    def _is_ours(self) -> bool:
        return (_holder(self._lock) or {}).get("bigalign") == self._token

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # The next beat tries again.
                if self._is_ours():
                    self._lock.write(self._content())

    def confirm(self) -> None:
        if not self._is_ours():
            raise TryLater(f"{self._guarded} was taken over by another run, so this one stops.")

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        with suppress(Exception):  # A lock left behind goes stale by itself.
            if self._is_ours():
                if self._output.is_local:  # An unfinished upload leaves no file.
                    for draft in self._drafts():
                        draft.remove()
                self._lock.remove_file()


def require_unlocked(output: Location, stands_for: Location | None = None) -> None:
    """Raise TryLater if a live run holds an output's lock, without taking it."""
    if holder := _holder(output.plus(SUFFIX)):
        _require_dead(holder, stands_for or output)


def _holder(lock: Location) -> dict[str, Any] | None:
    try:
        content = lock.read()
        if not content:  # It has just been created, or its writer died right then.
            time.sleep(1)
            content = lock.read()
        holder = json.loads(content) if content else None
        if holder is None or (TOKEN.fullmatch(holder["bigalign"]) and holder["heartbeat"] > 0):
            return holder
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        pass
    raise Error(f"{lock} is in the way of this output's lock. Move it, or rename the output.")


def _require_dead(holder: dict[str, Any], guarded: Location) -> None:
    token, silence = holder["bigalign"], time.time() - holder["heartbeat"]
    if not is_dead_local_process(token) and silence < STALE_SECONDS:
        raise TryLater(
            f"{guarded} is being written by process {token.split('-')[1]} on "
            f"{quote(str(holder.get('host')))}. Wait for it. If it was killed, try again "
            f"in {STALE_SECONDS - silence:.0f} s."
        )
