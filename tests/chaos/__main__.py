"""Runs the full chaos test and prints its figures."""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.run import Size, run_chaos

_MOST_PROBLEMS_SHOWN = 40


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=1, help="fixes the faults and their order, not their timing"
    )
    for name in ("operations", "jobs", "faults"):
        parser.add_argument(
            f"--{name}", type=positive, default=getattr(Size, name), help="default %(default)s"
        )
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

    folder = Path(tempfile.mkdtemp(prefix="intentd-chaos-"))
    print(f"Seed {options.seed}. Logs and data are in {folder}, which is kept if the run fails.")
    size = Size(options.operations, options.jobs, options.faults)
    report = asyncio.run(run_chaos(folder, options.seed, size, partial(print, flush=True)))

    print(f"\nOperations     {_breakdown(report.outcomes)}")
    print(f"Jobs run       {_breakdown(report.jobs)}")
    print(f"Faults         {_breakdown(report.faults)}")
    print(f"Longest fault  {report.longest_fault_seconds:.0f} s until ready again")
    print(f"Repeats        {report.repeats:,} events published again")
    print(f"Dead letters   {report.dead_letters:,}")
    print(f"Time           {report.seconds:.0f} s")
    print(f"Violations     {len(report.problems)}", *report.problems[:_MOST_PROBLEMS_SHOWN], sep="\n")
    if report.problems:
        sys.exit(1)
    shutil.rmtree(folder)


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _breakdown(counts):
    return f"{counts.total():,}: " + ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


if __name__ == "__main__":
    main()
