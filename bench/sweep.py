"""Times every op, layer, loss, reader and writer beside PyTorch, and lists the worst ratios first."""

import argparse
import itertools
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peer_runner
from tables import number, print_table

SIZES = ["small", "medium", "large", "narrow", "long"]
QUICK_SIZES = ("small", "medium")
DTYPES = ["float32", "float64"]
LAYOUTS = ["contiguous", "transposed", "broadcast"]
PASSES = ["forward", "backward"]
LEAST_RATIO = 0.8
LEAST_MEAN = 1.3
MORE_TURNS = 4
# A big subject that takes less than this for each element makes only views, and would flatter the mean.
VIEW_SECONDS = 5e-12

Records = dict[str, dict[str, Any]]  # one side's lines of JSON, by job: "SIZE DTYPE LAYOUT NAME"


@dataclass
class Row:
    job: str
    direction: str
    elements: int
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def is_view(self) -> bool:
        return not self.job.startswith(QUICK_SIZES) and self.ours < VIEW_SECONDS * self.elements


def is_usual(size: str, dtype: str, layout: str, name: str) -> bool:
    """A big subject takes the first dtype and layout, and one other pair, chosen by a hash of its name."""
    first, *others = itertools.product(DTYPES, LAYOUTS)
    return size in QUICK_SIZES or (dtype, layout) in (first, others[zlib.crc32(name.encode()) % len(others)])


def keep_best(records: Records, output: str) -> None:
    for record in map(json.loads, output.splitlines()):
        earlier = records.get(record["job"], record)
        records[record["job"]] = record | {name: min(record[name], earlier[name]) for name in PASSES}


def rows_of(ours: Records, theirs: Records) -> list[Row]:
    rows = [
        Row(job, direction, record["elements"], record[direction], theirs[job][direction])
        for job, record in ours.items()
        for direction in PASSES
        if record[direction] and theirs[job][direction]
    ]
    return sorted(rows, key=lambda row: row.ratio)


def report(rows: list[Row], limit: float) -> None:
    table = [
        ["ratio", "subject", "pass", "size", "dtype", "layout", "elements", "gradtape, us", "PyTorch, us"]
    ]
    for row in rows:
        size, dtype, layout, name = row.job.split(" ", 3)
        times = [number(row.ours, 1e6), number(row.theirs, 1e6)]
        if row.ratio < limit:
            table.append(
                [f"{row.ratio:.2f}x", name, row.direction, size, dtype, layout, f"{row.elements:,}", *times]
            )
    if len(table) > 1:
        print_table(table)

    table = [["size", "dtype", "layout", "rows", "geometric mean", "median", f"under {LEAST_RATIO}x"]]
    groups = [*itertools.product(SIZES, DTYPES, LAYOUTS), *((size,) for size in SIZES)]
    for group in groups:
        if ratios := [row.ratio for row in rows if row.job.startswith(" ".join(group)) and not row.is_view]:
            figures = [
                f"{average(ratios):.2f}x" for average in (statistics.geometric_mean, statistics.median)
            ]
            slow = sum(ratio < LEAST_RATIO for ratio in ratios)
            table.append([*(*group, "all", "all")[:3], str(len(ratios)), *figures, str(slow)])
    print(f"How many times as fast as PyTorch. The target for the large size's mean is {LEAST_MEAN}x.")
    print_table(table)


def some_of(choices: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"expected some of {','.join(choices)}")
        return text.split(",")

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench sweep", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="regular expressions for the starts of names; by default all"
    )
    for option, choices in (("--sizes", SIZES), ("--dtypes", DTYPES), ("--layouts", LAYOUTS)):
        parser.add_argument(option, type=some_of(choices), default=choices, metavar=",".join(choices))
    parser.add_argument("--all", action="store_true", help="leave out no dtype or layout at the big sizes")
    parser.add_argument("--below", type=float, default=1, help="list the ratios under this one (default 1)")
    parser.add_argument(
        "--record", type=Path, help="add the times to this file, and report all that it holds"
    )
    parser.add_argument("--reuse", action="store_true", help="take PyTorch's times from the record")
    parser.add_argument("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    program = arguments.build / "bench/bench_sweep"
    peers = peer_runner.find(arguments.build, ["pytorch"]) or sys.exit(1)
    known = subprocess.check_output([program], text=True).splitlines()
    names = [name for name in known if any(re.match(start, name) for start in arguments.names or [""])]
    if not names:
        sys.exit(f"no such subject; there are {'; '.join(known)}")
    saved: dict[str, Records] = {"ours": {}, "theirs": {}}
    if arguments.record and arguments.record.exists():
        saved = json.loads(arguments.record.read_text())
    ours: Records = {}
    theirs: Records = dict(saved["theirs"]) if arguments.reuse else {}
    reused = set(theirs)

    def measure(jobs: list[str], folder: str) -> None:
        lines = "".join(f"{job}\n" for job in jobs)
        keep_best(ours, subprocess.check_output([program, folder], input=lines, text=True))
        if lines := "".join(f"{json.dumps(ours[job])}\n" for job in jobs if job in ours.keys() - reused):
            keep_best(theirs, peers.run_script("sweep_peer.py", lines, folder))

    settings = itertools.product(arguments.sizes, arguments.dtypes, arguments.layouts, names)
    jobs = [" ".join(setting) for setting in settings if arguments.all or is_usual(*setting)]
    with tempfile.TemporaryDirectory() as folder:
        measure(jobs, folder)
        # Memory's speed can double from one second to the next, so both sides of a poor ratio get more turns.
        for _ in range(MORE_TURNS):
            doubtful = {row.job for row in rows_of(ours, theirs) if row.ratio < LEAST_RATIO}
            measure([job for job in ours if job in doubtful], folder)

    saved = {"ours": saved["ours"] | ours, "theirs": saved["theirs"] | theirs}
    if arguments.record:
        arguments.record.write_text(json.dumps(saved))
    report(rows_of(saved["ours"], saved["theirs"]), arguments.below)
    if differing := [
        job
        for job, record in ours.items()
        if not math.isclose(record["checksum"], theirs[job]["checksum"], rel_tol=1e-4, abs_tol=1e-3)
    ]:
        sys.exit(f"The results differ from PyTorch's in: {'; '.join(differing)}")


if __name__ == "__main__":
    main()
