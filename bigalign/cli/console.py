"""Progress and warnings on standard error: bars on a terminal, rare plain lines in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from bigalign.messages.errors import printable
from bigalign.messages.feedback import Listener

LOG_SECONDS = 15


class _Pace:
    """How far a stage has come, in words."""

    def __init__(self, total: int | None, unit: str) -> None:
        self.done, self.total, self._unit = 0, total, unit
        self._start, self._lock = time.monotonic(), threading.Lock()

    def advance(self, amount: int) -> None:
        with self._lock:
            self.done += amount

    def __str__(self) -> str:
        elapsed = time.monotonic() - self._start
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
        pace = _Pace(total, unit)
        with (self._bar if sys.stderr.isatty() and not self._quiet else self._log)(title, pace):
            yield pace.advance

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
    def _log(self, title: str, pace: _Pace) -> Iterator[None]:
        over = threading.Event()

        def report() -> None:
            while not over.wait(LOG_SECONDS):
                self.note(f"{title}: {pace}")

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            over.set()
