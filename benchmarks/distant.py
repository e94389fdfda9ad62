"""The suites on storage with a cloud's delays, and as a script their peer: distant.py A B OUT"""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

ROWS = 500_000
ALIGN = "bigalign align @a.zarr @b.zarr -o @out.zarr"  # @ stands for the bucket, or for nothing.
OTHER_JOBS = (
    "bigalign apply @map.npz @a.parquet -o @out.parquet",
    "bigalign update @a.zarr @night.zarr --existing replace -o @out.zarr",
    "bigalign fit a.parquet b.zarr -o @out.npz",
    "bigalign neighbors @a.zarr --word w0",
    "bigalign align @small-a.zarr @small-b.zarr -o @out.zarr",
)
LINK_MEGABYTES = 6  # A second, for each worker. Sixteen links of 12 at times fill two cores.


def distant_job(command):
    return command.replace("@", "s3://bucket/")


@contextmanager
def bucket(bench):
    """Serve the benchmark's folder, and yield a function that gives the traffic since its last."""
    from tests import servers

    (port,), site = servers.free_ports(1), bench.folder.with_name(f"{bench.folder.name}-site")
    endpoint, program = f"http://{servers.LOOPBACK}:{port}", Path(__file__).parent

    def traffic():
        try:
            with urlopen(f"{endpoint}/traffic") as answer:
                return {"requests": 0, "bytes": 0} | json.load(answer)
        except URLError:
            return None

    os.environ |= {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": servers.KEY,
        "AWS_SECRET_ACCESS_KEY": servers.SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ALLOW_HTTP": "true",
    }
    command = [sys.executable, program / "distant_storage.py", bench.folder.resolve(), str(port)]
    with servers.running(command, site), servers.Cluster(site, {}) as cluster:
        os.environ |= cluster.settings
        servers.wait_until(traffic)
        yield cluster, traffic
    shutil.rmtree(site)
    shutil.rmtree(bench.folder.with_name(f"{bench.folder.name}-uploads"))


def distant(bench):
    """jobs on 500,000×300, with 30 ms a request and 85 MB/s a connection"""
    bench.make("a.zarr", "b.zarr", rows=ROWS)
    bench.make("small-a.zarr", "small-b.zarr", rows=5000)
    bench.make("large-a.zarr", "large-b.zarr", rows=4 * ROWS)
    bench.make("night.zarr", rows=ROWS, kind="night")
    bench.once("bigalign convert a.zarr -o a.parquet --overwrite")
    bench.once("bigalign fit a.zarr b.zarr -o map.npz --overwrite")
    with bucket(bench) as (cluster, traffic):
        commands = [distant_job(ALIGN), "distant.py a.zarr b.zarr out.zarr"]
        larger = distant_job(ALIGN.replace("@", "@large-", 2))
        ours, script, large = bench.compare(*commands, larger)
        bench.target("time over the script's", ours.seconds / script.seconds, most=1)
        bench.target("four times the rows", large.seconds / ours.seconds, most=4.4)
        moved = []
        for command in commands:
            bench.remove("out*"), traffic(), bench.once(command)
            moved.append(traffic()["bytes"])
        bench.target("bytes over the script's", moved[0] / moved[1], most=1.35)

        costs = [ours, large]
        for job in (*OTHER_JOBS, f"{ALIGN} --scheduler {cluster.address} --workers 2"):
            if "--scheduler" in job:
                cluster.add_worker(), cluster.add_worker()
                bench.remove("out*"), bench.once(distant_job(job.replace("@", "@small-", 2)))
            on_disk, far = bench.compare(job.replace("@", ""), distant_job(job))
            bench.target("time over that on a disk", far.seconds / on_disk.seconds, most=2)
            costs.append(far)
        bench.within_memory(*costs)


def distant_workers(bench):
    """2M×300 on one worker and on sixteen, each behind a slow link of its own"""
    bench.make("large-a.zarr", "large-b.zarr", rows=4 * ROWS)
    job, seconds = distant_job(ALIGN.replace("@", "@large-", 2)), {}
    with bucket(bench) as (cluster, traffic):
        for count in (1, 16):
            for n in range(len(cluster.workers), count):
                cluster.add_worker(AWS_ACCESS_KEY_ID=f"worker{n}-at-{LINK_MEGABYTES}")
            line = f"{job} --scheduler {cluster.address} --workers {count}"
            with cluster.client() as client:
                client.wait_for_workers(count, timeout=600)
                client.run(
                    exec, "import bigalign.verbs.align, bigalign.files.s3 as s; s.client()", {}
                )
            bench.remove("out*"), traffic()
            seconds[count] = bench.measure(line).seconds
            moved = {name: total // bench.repeats for name, total in traffic().items()}
            print(f"| requests and MB | {moved['requests']:,} | {moved['bytes'] / 1e6:,.0f} |")
    bench.target("sixteen workers over one", seconds[1] / seconds[16], least=12)


def script(source, target, output):
    """`align` as a short script: Zarr on obstore, with everything in memory."""
    import numpy as np
    import pandas as pd
    import zarr
    from obstore.store import S3Store

    zarr.config.set({"async.concurrency": 32})
    root = zarr.storage.ObjectStore(S3Store("bucket"))

    def load(name):
        return (zarr.open_array(root, path=f"{name}/{part}")[:] for part in ("word", "vectors"))

    (words, moving), (fixed_words, fixed) = load(source), load(target)
    partners = pd.Index(fixed_words.tolist()).get_indexer(words.tolist())
    is_shared = partners != -1
    left, _, right = np.linalg.svd(moving[is_shared].T @ fixed[partners[is_shared]])
    for part, data in {"word": words, "vectors": moving @ (left @ right)}.items():
        chunks = (2**14, *data.shape[1:])
        zarr.create_array(root, name=f"{output}/{part}", data=data, chunks=chunks, compressors=None)


if __name__ == "__main__":
    script(*sys.argv[1:])
