"""Run a bigalign command on SLURM workers, with dask-jobqueue.

    deploy/make-certs ~/certs
    python deploy/slurm.py --certs ~/certs --interface ib0 --jobs 4 -- align a.zarr b.zarr -o c.zarr

Paths must be on a file system that the compute nodes share, or in an object store.
"""

import argparse
import sys
import threading
import time
from pathlib import Path

import dask
from dask.utils import parse_timedelta
from dask_jobqueue import SLURMCluster
from distributed import Client, Security

import bigalign.cli

NO_DASHBOARD = "127.0.0.1:0"


def replace_ended_jobs(cluster, jobs, done):
    """Submit a new job for each whose workers have come and gone, as at its walltime. Dask goes
    on counting such a job, even when it adapts. One that never had a worker would fail again."""
    # Dask cancels a lost job by its name after this timeout, and a new job may reuse the name.
    grace = 2 * parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    last_seen = {}
    while not done.wait(min(1, grace / 8)):
        for worker in list(cluster.scheduler_info["workers"].values()):
            name = worker["name"]  # A job's name, with a suffix if it has several processes.
            job = name if name in cluster.worker_spec else name.rpartition("-")[0]
            last_seen[job] = time.monotonic()
        for job in [job for job, seen in last_seen.items() if time.monotonic() - seen > grace]:
            del last_seen[job]
            cluster.sync(cluster.scale_down, [job])
            cluster.scale(jobs=jobs)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--certs", type=Path, required=True, help="the folder that make-certs wrote"
    )
    parser.add_argument("--interface", required=True, help="the private network's, such as ib0")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=4, help="for each job")
    parser.add_argument("--memory", default="8GB", help="for each job")
    parser.add_argument("--queue")
    parser.add_argument("--walltime", default="02:00:00")
    parser.add_argument(
        "--print-script", action="store_true", help="show the batch script and stop"
    )
    parser.add_argument("command", nargs="*")
    arguments = parser.parse_args()

    certs = arguments.certs.resolve()
    files = {
        f"tls_{role}_{part}": str(certs / f"{part}.pem")
        for role in ("scheduler", "worker", "client")
        for part in ("cert", "key")
    }
    with SLURMCluster(
        cores=arguments.cores,
        processes=arguments.cores,
        memory=arguments.memory,
        queue=arguments.queue,
        walltime=arguments.walltime,
        interface=arguments.interface,
        protocol="tls://",
        security=Security(require_encryption=True, tls_ca_file=str(certs / "ca.pem"), **files),
        scheduler_options={"dashboard": False, "dashboard_address": NO_DASHBOARD},
        worker_extra_args=["--no-dashboard", "--dashboard-address", NO_DASHBOARD],
    ) as cluster:
        if arguments.print_script:
            print(cluster.job_script())
            return 0
        cluster.scale(jobs=arguments.jobs)
        done = threading.Event()
        threading.Thread(target=replace_ended_jobs, args=(cluster, arguments.jobs, done)).start()
        try:
            with Client(cluster):
                return bigalign.cli.main(arguments.command)
        finally:
            done.set()


if __name__ == "__main__":
    sys.exit(main())
