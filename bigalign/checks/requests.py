"""Updates that would lose data as they were asked for: `reused-batch`, `cut-base`, `no-weights`."""

from bigalign.messages.errors import quote
from bigalign.messages.finding import Finding


def reused_batch(table: str, batch: str) -> Finding:
    """Report a batch's name that a table holds for other data."""
    cause = f"{table} holds the batch {quote(batch)} already, with other data."
    return Finding(
        "reused-batch", (table,), cause, "Give each batch its own name, such as its date."
    )


def unconfirmed_retry(table: str, batch: str, effect: str) -> Finding:
    """Report a batch that a table holds by name alone, and that would still have an `effect`."""
    cause = (
        f"{table} holds the batch {quote(batch)} already, with no digest to compare, and this one "
        f"would {effect}."
    )
    way_out = (
        "If it is new, give it a name of its own, such as its date. If it was applied, don't run "
        "it again."
    )
    return Finding("reused-batch", (table,), cause, way_out)


def no_weights(base: str) -> Finding:
    """Report a blend between formats that can't say how many nights a row stands for."""
    cause = (
        f"Neither {base} nor the output can hold weights, so a blend can't tell how many nights a "
        "row stands for, and would count it as one."
    )
    way_out = (
        "Keep the running mean in .zarr, .parquet or .lance, and export it with `bigalign convert`."
    )
    return Finding("no-weights", (base,), cause, way_out)


def cut_base(base: str) -> Finding:
    """Report a limit that would drop rows of BASE."""
    cause = f"The limit would cut {base} too."
    return Finding("cut-base", (base,), cause, "Limit NEW alone, as NEW#limit=N.")
