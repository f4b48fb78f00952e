#!/usr/bin/env python3
"""Writes four kernels. Each has one statement for sm_90, and the last two do all their work only there."""
import sys
from pathlib import Path


def for_sm90(statement: str) -> str:
    return f"#if __CUDA_ARCH__ >= 900\n  {statement}\n#endif\n"


folder = Path(sys.argv[1])
names, rules = [], ""
for factor in (2, 3, 4, 5):
    name = f"scale{factor}.cu"
    work = f"ncclSymkRun_Scale<{factor}>(args.data);"
    (folder / name).write_text(
        '#include "kernel.h"\n'
        f"__global__ void scale{factor}(ncclSymkDevWorkArgs4K NCCL_GRID_CONSTANT const args) {{\n"
        + for_sm90("cudaGridDependencySynchronize();")
        + (for_sm90(work) if factor > 3 else f"  {work}\n")
        + "}\n"
    )
    names.append(name)
    rules += f"$(OBJDIR)/genobj/{name}.o:\n\tmkdir -p $(@D); $(NVCC) $(NVCUFLAGS) -I. -dw $(OBJDIR)/gensrc/{name} -o $@\n"
(folder / "rules.mk").write_text(f"LIB_OBJS_GEN = $(patsubst %,$(OBJDIR)/genobj/%.o,{' '.join(names)})\n{rules}")
