"""The cluster suite. It needs SeaweedFS's `weed` on PATH, and the s3 extra."""

import os
from contextlib import contextmanager

MILLION = 10**6


@contextmanager
def servers_for(bench):
    """A scheduler over TLS, with no worker yet, and the relay to an S3 server."""
    from tests import servers

    folder = bench.folder / "site"
    with (
        servers.s3_server(folder / "s3") as (relay, environment),
        servers.Cluster(folder, environment) as site,
    ):
        os.environ |= environment | site.settings
        yield site, relay
    bench.remove("site")
    bench.remove("out*")


def two_workers_over_one(bench, site, command):
    seconds = []
    for workers in (1, 2):
        site.add_worker()
        line = f"{command} --scheduler {site.address} --workers {workers}"
        bench.once(f"{line} --limit 1000")  # Workers import their libraries once.
        seconds.append(bench.measure(line).seconds)
    bench.target("two workers over one", seconds[0] / seconds[1], least=1.6)


def cluster(bench):
    """one-thread workers over TLS: scaling and tasks on a local disk, traffic on S3"""
    bench.make("a.zarr", "b.zarr", rows=2 * MILLION)
    with servers_for(bench) as (site, relay):
        two_workers_over_one(bench, site, "bigalign align a.zarr b.zarr -o out.zarr")
        with site.client() as client:

            def tasks_of(command):
                def total():
                    return sum(
                        client.run(lambda dask_worker: dask_worker.state.executed_count).values()
                    )

                before = total()
                bench.once(f"{command} --scheduler {site.address} --overwrite")
                return total() - before

            counts = {
                rows: tasks_of(f"bigalign align a.zarr b.zarr -o out.zarr --limit {rows}")
                for rows in map(bench.rows, (MILLION // 2, MILLION, 2 * MILLION))
            }
            for rows, count in counts.items():
                print(f"| tasks for {rows:,} rows | {count} | |")
            bench.target(
                "tasks for four times the rows", max(counts.values()) / min(counts.values()), most=4
            )

            bench.make("s3://bucket/a.zarr", "s3://bucket/b.zarr", rows=MILLION // 4)
            relay.bytes = 0
            tasks_of("bigalign align s3://bucket/a.zarr s3://bucket/b.zarr -o s3://bucket/out.zarr")
            inputs = 2 * bench.rows(MILLION // 4) * 300 * 4
            bench.target("bytes to and from S3 over the inputs' size", relay.bytes / inputs, most=4)
