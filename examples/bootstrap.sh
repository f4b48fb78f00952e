#!/bin/sh
# Installs a locked NCCL on this node and tests it. Running it again changes nothing.
# Usage: bootstrap.sh LOCK STORE PYTHON, with ncclbuild on PATH.
set -eu
ncclbuild install -lock="$1" -store="$2" -python="$3"
ncclbuild selftest -python="$3"
