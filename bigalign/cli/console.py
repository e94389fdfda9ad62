"""Progress and warnings on standard error: bars on a terminal, plain lines in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from bigalign.messages.errors import printable
from bigalign.messages.feedback import Listener

LOG_SECONDS = 15


@dataclass
class StageCost:
    """What all stages of one title took together."""

    stage: str
    seconds: float = 0.0
    bytes_read: int = 0
    bytes_written: int = 0


class _Pace:
    """How far a stage has come, in words."""

    def __init__(self, total: int | None, unit: str) -> None:
        self.done, self.total, self._unit = 0, total, unit
        self._start, self._lock = time.monotonic(), threading.Lock()

    def advance(self, amount: int) -> None:
        with self._lock:
            self.done += amount

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def __str__(self) -> str:
        elapsed = self.seconds
        if not self.done:
            return f"{timedelta(seconds=round(elapsed))} so far"
        rate = self.done / max(elapsed, 1e-6)
        pace = f"{rate:,.{0 if rate >= 10 else 1}f} {self._unit}/s"
        if not self.total or self.done > self.total:  # The total may have been an estimate.
            return f"{self.done:,} {self._unit}, {pace}"
        left = timedelta(seconds=round((self.total - self.done) / rate))
        return f"{self.done / self.total:.0%}, {pace}, {left} left"


class Console(Listener):
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self.stages: dict[str, StageCost] = {}  # By title, in the order in which they began.
        self._open: list[StageCost] = []

    def moved(self, read: int, written: int) -> None:
        if self._open:
            self._open[-1].bytes_read += read
            self._open[-1].bytes_written += written

    def _say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def worded(self, message: str) -> str:
        return message

    def warn(self, message: str) -> None:
        self._say(f"warning: {message}")

    def note(self, message: str) -> None:
        if not self._quiet:
            self._say(message)

    def fail(self, message: str, status: int) -> int:
        self._say(f"error: {message}")
        return status

    @contextmanager
    def stage(self, title: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        pace, is_new = _Pace(total, unit), title not in self.stages
        self._open.append(cost := self.stages.setdefault(title, StageCost(title)))
        has_bar = sys.stderr.isatty() and not self._quiet
        try:
            with self._bar(title, pace) if has_bar else self._log(title, pace, is_new):
                yield pace.advance
        finally:
            cost.seconds = round(cost.seconds + pace.seconds, 3)
            self._open.pop()

    @contextmanager
    def _bar(self, title: str, pace: _Pace) -> Iterator[None]:
        import rich.console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        def line() -> Table:
            grid = Table.grid(padding=(0, 1))
            bar = ProgressBar(pace.total, pace.done, width=20)
            grid.add_row(Text(printable(title)[:26].ljust(26)), bar, Text(str(pace), no_wrap=True))
            return grid

        terminal = rich.console.Console(stderr=True)
        with Live(get_renderable=line, console=terminal, transient=True, redirect_stdout=False):
            yield

    @contextmanager
    def _log(self, title: str, pace: _Pace, is_new: bool) -> Iterator[None]:
        """Say when a stage starts and ends. One that comes again shows only if it takes long."""
        over = threading.Event()
        if is_new:
            self.progress(f"{title}: started")

        def report() -> None:
            while not over.wait(LOG_SECONDS):
                self.progress(f"{title}: {pace}")

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            over.set()
        if is_new or pace.seconds > LOG_SECONDS:
            self.progress(f"{title}: done in {pace.seconds:,.1f} s")

    def progress(self, line: str) -> None:
        self.note(line)
