#!/usr/bin/env python3
import os
import sys

sources = {"sum.cu": ("sum", "+="), "product.cu": ("product", "*=")}
for name, (function, operator) in sources.items():
    with open(os.path.join(sys.argv[1], name), "w") as f:
        f.write("__device__ void %s(float* x) { x[0] %s x[1]; }\n" % (function, operator))
with open(os.path.join(sys.argv[1], "rules.mk"), "w") as f:
    f.write("LIB_OBJS_GEN = $(patsubst %%,$(OBJDIR)/%%.o,%s)\n" % " ".join(sources))
