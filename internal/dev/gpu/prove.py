#!/usr/bin/env python3
"""Proves ncclbuild on this machine's GPUs, with no network.

Run it with the Python that has PyTorch, on a machine with a CUDA toolkit:

    python prove.py [options for ncclbuild install, such as -cuda=/usr/local/cuda-12.6]

It builds NCCL, installs it into that Python's environment, tests it, compares its bandwidth with that of the library
that was there, and puts that library back. It writes report.txt beside itself. With no GPU, the steps that need one are
reported as skipped.
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

HERE = Path(__file__).resolve().parent
ENVIRONMENT = "-python=" + sys.executable
TORCH_TIMEOUT = 120
SELFTEST_TIMEOUT = "-timeout=3m"


class Failed(Exception):
    """A step did not hold."""


class Skipped(Exception):
    """A step cannot be run here."""


def ncclbuild(*args: str) -> dict[str, Any]:
    env = {"NCCLBUILD_HOME": str(HERE / "cache"), **os.environ}
    process = subprocess.run([str(HERE / "ncclbuild"), *args, "-json", "-offline"], stdout=subprocess.PIPE, env=env, check=False)
    answer: dict[str, Any] = json.loads(process.stdout)
    if process.returncode != 0:
        raise Failed("\n    ".join([answer.get("error", {}).get("message", "it failed"), *answer.get("log", [])]))
    return answer


def sha256(path: str) -> str:
    with open(path, "rb") as file:
        digest = hashlib.sha256()
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def torch_rank(rank: int, folder: str) -> None:
    """Sums a tensor with one other process, and prints which NCCL did it."""
    import torch
    import torch.distributed as dist

    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group("nccl", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    values = torch.arange(1 << 20, device="cuda", dtype=torch.float32)
    total = values * (rank + 1)
    dist.all_reduce(total)
    if not torch.equal(total, values * 3):
        sys.exit("the sum is wrong")
    with open("/proc/self/maps") as maps:
        loaded = {line.split(None, 5)[5].strip() for line in maps if "libnccl.so" in line}
    Path(folder, f"loaded-{rank}").write_text("\n".join(loaded))
    dist.destroy_process_group()


class Proof:
    """The steps, each of which returns a line for the report."""

    def __init__(self, options: list[str]) -> None:
        self.options = ["-source=" + str(HERE / "nccl-source.tar"), ENVIRONMENT, *options]
        self.tests: dict[str, dict[str, Any]] = {}
        self.old_hash = self.built_hash = ""
        self.installed = False

    def selftest(self, name: str) -> str:
        partial = [option for option in self.options if option == "-partial"]
        result = self.tests[name] = ncclbuild("selftest", ENVIRONMENT, SELFTEST_TIMEOUT, *partial)
        if result["ranks"] == 0:
            raise Skipped(f"NCCL {result['version']} loads, but {result['reason']}")
        cases = sum(c["cases"] for c in result["collectives"])
        return f"NCCL {result['version']}, {cases} cases on {result['gpus']} GPUs with {result['ranks']} ranks. {result.get('reason', '')}"

    def test_old(self) -> str:
        try:
            return self.selftest("old")
        except Failed as failure:
            raise Skipped(f"it does not work, so there is nothing to compare with: {failure}") from None
        finally:
            if "old" in self.tests:
                self.old_hash = sha256(self.tests["old"]["library"])

    def build(self) -> str:
        result = ncclbuild("build", *self.options)
        self.built_hash = result["sha256"]
        self.options.append("-arch=" + result["gencode"])  # with no GPU, install will not assume the target as build did
        return f"{result['tag']} with {result['nvcc']} for {result['gencode']}; sha256 {self.built_hash}"

    def install(self) -> str:
        if not self.built_hash:
            raise Skipped("nothing was built")
        self.installed = ncclbuild("install", *self.options)["changed"]
        if not self.installed:
            raise Failed("this very build was installed already, so there is nothing to prove; run `ncclbuild rollback` first")
        return "the interpreter loads the new library"

    def need_install(self) -> None:
        if not self.installed:
            raise Skipped("nothing was installed")

    def test_new(self) -> str:
        self.need_install()
        return self.selftest("new")

    def torch(self) -> str:
        self.need_install()
        cards = ncclbuild("detect")["gpus"] or []
        gpus = len(cards)
        if gpus == 0:
            raise Skipped("there is no GPU")
        if gpus == 1 and float(cards[0]["capability"] or 0) < 6:
            raise Skipped("a GPU before Pascal cannot switch between two processes' kernels")
        with tempfile.TemporaryDirectory() as folder:
            ranks = [self.start_rank(rank, folder, gpus) for rank in range(2)]
            deadline = time.monotonic() + TORCH_TIMEOUT
            while time.monotonic() < deadline and any(r.poll() is None for r in ranks) and not any(r.returncode for r in ranks):
                time.sleep(0.1)
            for rank in ranks:
                rank.kill()
            if any(rank.wait() != 0 for rank in ranks):
                logs = [line for log in sorted(Path(folder).glob("log-*")) for line in log.read_text(errors="replace").splitlines()[-15:]]
                raise Failed("\n    ".join(["a process failed or did not finish", *logs]))
            loaded = Path(folder, "loaded-0").read_text().splitlines()
        if [sha256(path) for path in loaded] != [self.built_hash]:
            raise Failed(f"the sum is right, but torch used {loaded}")
        return "two processes summed a tensor with the new library"

    def start_rank(self, rank: int, folder: str, gpus: int) -> subprocess.Popen[bytes]:
        env = {**os.environ, "NCCL_DEBUG": "WARN"}
        if gpus == 1:  # NCCL admits two ranks to one GPU only if it takes them to be on different hosts
            env.update(NCCL_HOSTID=f"prove-{rank}", NCCL_NET="Socket", NCCL_SOCKET_IFNAME="lo", NCCL_NVLS_ENABLE="0")
        with open(Path(folder, f"log-{rank}"), "wb") as log:
            return subprocess.Popen([sys.executable, __file__, "--rank", str(rank), folder], env=env, stdout=log, stderr=log)

    def bandwidth(self) -> str:
        old, new = ({c["collective"]: c["bus_gb_per_s"] for c in self.tests.get(name, {}).get("collectives", [])} for name in ("old", "new"))
        lines = [f"{name}: {new[name]:.2f} GB/s against {old[name]:.2f}, {new[name] / old[name]:.2f} times" for name in new if old.get(name)]
        if not lines:
            raise Skipped("it takes a self-test of both libraries with at least two ranks")
        return "\n    ".join(["the new library against the old", *lines])

    def rollback(self) -> str:
        self.need_install()
        ncclbuild("rollback", ENVIRONMENT)
        if not self.old_hash:
            return "the install is undone"
        if sha256(self.tests["old"]["library"]) != self.old_hash:
            raise Failed("the library is not the one that was there before")
        return "the old library is back, byte for byte"


def attempt(name: str, step: Callable[[], str], report: list[str]) -> None:
    began = time.monotonic()
    try:
        outcome, detail = "passed", step()
    except Skipped as reason:
        outcome, detail = "skipped", str(reason)
    except Failed as reason:
        outcome, detail = "FAILED", str(reason)
    report.append(f"{outcome}: {name} ({time.monotonic() - began:.0f} s)\n    {detail.strip()}")
    print(report[-1], flush=True)


def main(options: list[str]) -> int:
    began, proof, machine = time.monotonic(), Proof(options), ncclbuild("detect")
    gpus = ", ".join(gpu["name"] for gpu in machine["gpus"] or []) or "no GPU"
    report = [f"{gpus}; driver {machine['driver'] or 'none'}; {os.cpu_count()} CPUs"]
    try:
        attempt("self-test of the library that was there", proof.test_old, report)
        attempt("build", proof.build, report)
        attempt("install", proof.install, report)
        attempt("self-test of the new library", proof.test_new, report)
        attempt("torch.distributed all-reduce", proof.torch, report)
        attempt("bandwidth", proof.bandwidth, report)
    finally:
        attempt("rollback", proof.rollback, report)
        report.append(f"All of it took {time.monotonic() - began:.0f} s.")
        (HERE / "report.txt").write_text("\n".join(report) + "\n")
        print(report[-1], "The report is", HERE / "report.txt")
    return int(any(line.startswith("FAILED") for line in report))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        torch_rank(int(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main(sys.argv[1:]))
