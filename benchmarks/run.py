"""Time bigalign beside its peers, each as a whole process, and print a table of ratios.

python benchmarks/run.py [SUITE ...] [--repeats 3] [--scale 1] [--folder DIR]
"""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from suites import SUITES

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))  # For the servers of the tests.
# These slow OpenBLAS down or keep imports from being cached, for peers and bigalign alike.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
RELEASE = os.environ.get("BIGALIGN_RELEASE")  # A checkout of the last release, to run as a peer.


@dataclass
class Cost:
    seconds: float
    megabytes: float


def summary(command, costs):
    seconds = [cost.seconds for cost in costs]
    cost = Cost(statistics.median(seconds), max(cost.megabytes for cost in costs))
    spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
    print(
        f"| `{command}` | {cost.seconds:.2f} s ({spread}) | {cost.megabytes:,.0f} MB |", flush=True
    )
    return cost


class Bench:
    """This process stays small, because a child's peak memory starts from its parent's."""

    summary = staticmethod(summary)

    def __init__(self, folder, repeats, scale):
        self.folder, self.repeats, self.scale = folder, repeats, scale
        self.missed = 0

    def rows(self, count):
        return int(count * self.scale)

    def make(self, *names, rows, dims=(300, 300), kind="pair"):
        """Generate inputs, unless an earlier suite has."""
        if not all((self.folder / name).exists() for name in names):
            sizes = " ".join(map(str, (self.rows(rows), *dims)))
            self.once(f"data.py {kind} {' '.join(names)} {sizes}")

    def remove(self, pattern):
        for path in self.folder.glob(pattern):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def rename(self, old, new):
        for path in self.folder.glob(f"{old}*"):
            path.rename(path.with_name(path.name.replace(old, new)))

    def _warm(self, path):
        """Everybody finds their inputs in the page cache."""
        buffer = bytearray(2**22)
        for file in filter(Path.is_file, [path, *path.rglob("*")] if path.is_dir() else [path]):
            with open(file, "rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass

    def once(self, command, stdout=subprocess.DEVNULL):
        program, *arguments = command.split()
        start = [HERE / program] if program.endswith(".py") else ["-m", "bigalign"]
        arguments += ["--quiet"] * (
            program in ("bigalign", "release") and "--help" not in arguments
        )
        environment = {name: value for name, value in os.environ.items() if name not in UNSET}
        environment |= {"PYTHONPATH": RELEASE} if program == "release" else {}
        os.sync()  # Nobody pays for writing back another's output.
        for argument in arguments:
            self._warm(self.folder / argument.partition("#")[0])
        began = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *start, *arguments],
            cwd=self.folder,
            env=environment,
            stdout=stdout,
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"failed: {command}")
        kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
        return Cost(time.perf_counter() - began, kilobytes * 1024 / 1e6)

    def value(self, command):
        """The number that a command prints."""
        with tempfile.TemporaryFile() as printed:
            self.once(command, printed)
            printed.seek(0)
            return float(printed.read())

    def compare(self, *commands, keep=False):
        """Each command's median time and highest peak memory. They take turns, so that a machine
        whose speed drifts favours none. Outputs are named out*."""
        runs = {command: [] for command in commands}
        for _ in range(self.repeats):
            for command, costs in runs.items():
                self.remove("out*")
                costs.append(self.once(command))
        if not keep:
            self.remove("out*")
        return [summary(command, costs) for command, costs in runs.items()]

    def beside_release(self, command, *peers, keep=False):
        """Compare a command with its peers, and with the last release if there is a checkout."""
        released = [command.replace("bigalign", "release", 1)] if RELEASE else []
        costs = self.compare(*released, *peers, command, keep=keep)
        if released:
            ratio = costs[-1].seconds / costs.pop(0).seconds
            self.target("time over the release's", ratio, most=1.05)
        return [costs[-1], *costs[:-1]]

    def measure(self, command, keep=False):
        return self.compare(command, keep=keep)[0]

    def target(self, what, value, *, least=None, most=None):
        met = (least is None or value >= least) and (most is None or value <= most)
        bound = f"at least {least:g}" if most is None else f"at most {most:g}"
        self.missed += not met
        print(f"| {what} | {value:,.2f} | {bound}: {'met' if met else 'MISSED'} |", flush=True)

    def within_memory(self, *costs, megabytes=1000):
        self.target("peak memory, MB", max(cost.megabytes for cost in costs), most=megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows, for a trial")
    parser.add_argument("--folder", type=Path, help="keep the generated inputs here")
    arguments = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(exist_ok=True)
        bench = Bench(folder, arguments.repeats, arguments.scale)
        for name in arguments.suites or SUITES:
            print(f"\n{name}: {SUITES[name].__doc__}\n\n| | | |\n|---|---|---|", flush=True)
            SUITES[name](bench)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
