#!/bin/sh
for op in 0 1 2 3; do
  printf '%s/reduce_%s.o: reduce.cu %s/reduce.dep\n' "$1" $op "$1"
  printf '\t$(NVCC) -DNCCL_OP=%s $(NVCUFLAGS) -dc reduce.cu -o $@\n' $op
  printf 'OBJECTS += %s/reduce_%s.o\n' "$1" $op
done
