"""The tasks that stream a table into one file."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.running.run import Run
from bigalign.engine.running.task import advance, in_order
from bigalign.files import transfers
from bigalign.files.compression import Compression
from bigalign.files.faults import explain
from bigalign.files.location import Location
from bigalign.files.s3 import Multipart
from bigalign.formats.shared.encoder import Encoder
from bigalign.messages.errors import Error, quote
from bigalign.model.table import Batch, Table, split, within
from bigalign.tabular.result_tables import ResultTable

_PIECE_VALUES = 2**18  # Printing takes several times the memory of the numbers themselves.


def write_file(
    run: Run,
    table: Table,
    writer: Encoder,
    compression: Compression | None,
    location: Location | None,
    name: str,
    upload: Multipart | None = None,
) -> Multipart | None:
    """Stream a table into a file or standard output, while threads encode the next rows.

    An `upload` takes the file's place. It is returned with its parts, which a worker may have sent.
    """
    writer.prepare(run, table)
    here = location is None
    threads = run.helper_threads(1, here=here)
    work = partial(write_rows, table, writer, compression, threads, upload=upload)
    whole = range(len(table)), location
    return run.map(f"Writing {name}", work, [whole], [len(table)], here=here)[0]


def write_rows(
    table: Table,
    writer: Encoder,
    compression: Compression | None,
    threads: int,
    part: tuple[range, Location | None],
    upload: Multipart | None = None,
) -> Multipart | None:
    rows, location = part
    steps = list(table.steps(rows))
    if location and not location.is_local:
        transfers.current().expect_writes()
    table.expect(rows, "words")
    table.expect(rows)
    if writer.holds_weights:
        table.expect(rows, "weights")

    def compressed(content: Any) -> Any:
        if not compression:
            return content
        return ((writer.is_text and compression.compress_numbers) or compression.compress)(content)

    def encode(step: range) -> list[Any]:
        if writer.holds_weights:
            return [writer.encode(table.batch(step))]
        words, vectors = table.words(step), table.vectors(step)
        extras = table.extras(step) if writer.keeps_columns else None
        if not writer.is_text:
            return [compressed(writer.encode(Batch(words, vectors, extras)))]
        pieces = map(within, split(range(len(step)), max(1, _PIECE_VALUES // table.header.dim)))
        batches = (Batch(words[at], vectors[at], extras and extras[at]) for at in pieces)
        return [compressed(writer.encode(batch)) for batch in batches]

    def pieces(encoded: Iterator[list[Any]]) -> Iterator[Any]:
        if preamble := writer.preamble():
            yield compressed(preamble)
        for step, batch in zip(steps, encoded, strict=True):
            while batch:
                yield batch.pop(0)
            advance(len(step))

    size = writer.expected_bytes() if location else 0
    try:
        with (
            location.create(size, into=upload)
            if location
            else nullcontext(sys.stdout.buffer) as file,
            in_order((partial(encode, step) for step in steps), threads) as encoded,
        ):
            writer.write(file, pieces(encoded))
            file.flush()
    except OSError as error:
        if location or isinstance(error, BrokenPipeError):
            raise
        raise explain(error) from error  # Not to be retried: what was printed stays printed.
    return upload


def write_results(
    run: Run, form: ResultTable, tables: Callable[[], Iterable[pa.Table]], location: Location
) -> None:
    """Write tables of results to a file, in a task that can read their scratch space."""
    run.call(f"Writing {form.name}", partial(_write_results, form, tables, location))


def _write_results(
    form: ResultTable, tables: Callable[[], Iterable[pa.Table]], location: Location
) -> None:
    with location.create() as file:
        form.write(file, tables())


def refuse_words(run: Run, table: Table, pattern: str, output: str) -> None:
    """Fail on the first word that an output's format can't hold."""
    found = run.map("Checking words", partial(_first_match, table, pattern), run.groups(table))
    if first := next(filter(None, found), None):
        raise Error(
            f"{table.header.name}, row {first[0]}: the word {quote(first[1])} has a space or a "
            f"line break, which {output} can't hold. Pass --replace-spaces _, or write a store."
        )


def _first_match(table: Table, pattern: str, group: range) -> tuple[int, str] | None:
    for rows in table.scan(group, "words"):
        words = table.words(rows)
        if (index := pc.index(pc.match_substring_regex(words, pattern), True).as_py()) >= 0:
            return rows[index], words[index].as_py()
    return None
