"""The command line with tiny chunks, written slowly enough for a test to step in."""

import signal
import sys
import time

from bigalign.cli import main
from bigalign.formats.zarr.member import Member
from tests.support import shrunk

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
    write_chunk = Member.write_chunk

    def slow(*arguments):
        time.sleep(0.02)
        write_chunk(*arguments)

    Member.write_chunk = slow
    with shrunk():
        sys.exit(main())
