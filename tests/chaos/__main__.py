"""Runs the crash suite, prints what it did and found, and exits with 1 on a violation."""

import argparse
import asyncio
import os
import secrets
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests import postgres
from tests.chaos.plan import Size
from tests.chaos.trial import run_trial
from tests.support import server_program

SETUPS = {1: "One node on SQLite", 2: "Two nodes on PostgreSQL and S3"}
MOST_SHOWN = 10
CI_SERVERS = "/opt/threadsmith-test-servers/bin"
SERVERS = {
    "PostgreSQL (on Debian or Ubuntu: sudo apt install postgresql)": partial(postgres.program, "initdb"),
    "MinIO (conda-forge's minio-server, on PATH or in THREADSMITH_TEST_SERVERS)": partial(
        server_program, "minio"
    ),
}


def missing_servers():
    os.environ.setdefault("THREADSMITH_TEST_SERVERS", CI_SERVERS)
    for name, find in SERVERS.items():
        try:
            find()
        except (pytest.skip.Exception, pytest.fail.Exception):
            yield name


def possible_setups(asked):
    """Says what is left out. A setup that was asked for by name is never left out, but refused."""
    if absent := [name for name in ("git", "bwrap") if not shutil.which(name)]:
        sys.exit(f"The crash suite needs Linux with git and bubblewrap. Not on PATH: {', '.join(absent)}.")
    setups = asked or list(SETUPS)
    if 2 not in setups or not (missing := " and ".join(missing_servers())):
        return setups
    if asked:
        sys.exit(f"Two nodes need {missing}. `.ci/run` installs both servers.")
    print(f"Left out: two nodes, which need {missing}. `.ci/run` installs both servers.")
    return [1]


def show(outcome):
    for heading, counts in (("Injected", dict(sorted(outcome.injected.items()))), ("Work", outcome.work)):
        print(f"  {heading}", *(f"    {count:5}  {name}" for name, count in counts.items()), sep="\n")
    for runs, seconds in outcome.takeovers:
        print(f"    {runs:5}  runs taken over in {seconds:.1f} s")
    print(f"  Invariants, after {outcome.seconds:.0f} s")
    for name, violations in outcome.violations.items():
        print(f"    {f'{len(violations)} BROKEN' if violations else 'holds':>10}  {name}")
        for violation in violations[:MOST_SHOWN]:
            print(f"{'':18}{' '.join(violation.split())[:300]}")


async def main(options):
    size = Size(options.sessions, options.kills, lease=options.lease, patience=options.patience)
    holds = True
    for nodes in possible_setups(options.nodes):
        folder = Path(tempfile.mkdtemp(prefix="chaos-"))
        print(f"{SETUPS[nodes]}, seed {options.seed}, in {folder}", flush=True)
        outcome = await run_trial(folder, options.seed, size, nodes, partial(print, " ", file=sys.stderr))
        show(outcome)
        if outcome.holds:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
        else:
            print(f"  The logs and data folders stay in {folder}.")
        holds &= outcome.holds
    return 0 if holds else 1


def positive(text):
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


parser = argparse.ArgumentParser("make chaos")
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
parser.add_argument(
    "--nodes", type=int, nargs="+", choices=SETUPS, help="default: each whose servers are found"
)
parser.add_argument("--sessions", type=positive, default=Size.sessions)
parser.add_argument("--kills", type=positive, default=Size.kills)
parser.add_argument("--lease", help="database.lease; takeovers are judged only with the default")
parser.add_argument("--patience", type=positive, default=Size.patience, help="seconds until work is stuck")
sys.exit(asyncio.run(main(parser.parse_args())))
