"""The command line: arguments in, tables and progress bars out."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import NoReturn

import bigalign
from bigalign.cli.console import Console
from bigalign.cli.parser import parse
from bigalign.messages.errors import Error, PoorFit, TryLater, UsageError
from bigalign.messages.feedback import listener, recording

_STATUSES: dict[type, int] = {UsageError: 2, TryLater: 75}  # EX_TEMPFAIL of sysexits.h.
_BROKEN_PIPE = 141  # What a shell reports for SIGPIPE, a signal that Windows lacks.


class Terminated(BaseException):
    """SIGTERM, raised so that a run cleans up as it does for Ctrl-C."""


def _terminate(number: int, frame: object) -> None:
    raise Terminated


def main(arguments: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A code page lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    command = parse(arguments)
    from bigalign.cli import render

    console = Console(quiet=command.options.get("quiet", False))
    # Vectors on standard output leave no room for anything else there.
    results = (
        sys.stderr
        if "-" in (command.options.get(name) for name in ("output", "target_output"))
        else sys.stdout
    )
    warnings: list[str] = []

    def show(result: object, **more: object) -> None:
        stages = list(map(asdict, console.stages.values()))
        render.show(command, result, results, {"warnings": warnings, "stages": stages} | more)

    def fail(message: str, status: int, rejected: object = None, **details: object) -> int:
        show(rejected, error=message, **details)
        return console.fail(message, status)

    token, handler = listener.set(console), signal.signal(signal.SIGTERM, _terminate)
    try:
        verb = getattr(bigalign, command.verb)
        if owns_process:
            gc.freeze()  # A collection that went through the libraries would stall every thread.
        with recording(warnings):
            result = verb(**command.options)
        show(result)
        return 1 if getattr(result, "problems", None) else 0
    except PoorFit as error:
        return fail(
            error.message,
            3,
            error.map,
            check=error.check,
            findings=list(map(asdict, error.findings)),
        )
    except Error as error:
        return fail(error.message, _STATUSES.get(type(error), 1))
    except MemoryError:
        return fail("The machine ran out of memory. Pass a smaller --memory.", 1)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (KeyboardInterrupt, Terminated) as stop:
        number = signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT
        return fail(" ".join(["Stopped.", *getattr(stop, "__notes__", [])]), 128 + number)
    finally:
        signal.signal(signal.SIGTERM, handler)
        listener.reset(token)


def run() -> NoReturn:
    """Run the command of this process, and end it."""
    status = main(owns_process=True)
    gc.freeze()  # Collecting every library's objects on the way out takes a fifth of a second.
    sys.exit(status)
