"""Loads each argument in turn ("torch", or a library's path) until NCCL is in the process, and reports on it.

An empty argument ends a group, which is loaded as a whole.
"""
import sys

# The working folder must not hide a module, so it leaves the path before any other is imported.
# ruff: noqa: E402
sys.path = [p for p in sys.path if p]
import ctypes
import json
import os
import re


def copies() -> "list[str]":
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = [line.rstrip("\n").split(None, 5)[-1] for line in maps]
    return sorted({p for p in paths if re.search(r"/libnccl(-[0-9a-f]+)?\.so[.\d]*$", p)})


errors, found, through = [], {}, ""
for name in sys.argv[1:]:
    if name:
        through = name
        try:
            __import__(name) if name == "torch" else ctypes.CDLL(name)
        except Exception as error:
            errors.append("%s: %s" % (os.path.basename(name), error))
    elif copies():
        version = ctypes.c_int()
        ctypes.CDLL(copies()[0]).ncclGetVersion(ctypes.byref(version))
        found = {"Paths": copies(), "Version": version.value, "Through": through}
        break
print("\nncclbuild-loaded " + json.dumps(dict(found, Errors=errors)))
sys.stdout.flush()
os._exit(0)
