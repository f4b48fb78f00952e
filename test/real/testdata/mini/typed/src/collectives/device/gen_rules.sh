#!/bin/sh
objects=
for collective in reduce broadcast; do
  for op in 0:sum 1:sumpostdiv; do
    for type in 0:i32 1:f32; do
      object=$1/${collective}_${op#*:}_${type#*:}.o
      printf '%s : %s.cu %s/%s.dep\n' "$object" $collective "$1" $collective
      printf '\t$(NVCC) -DNCCL_OP=%s -DNCCL_TYPE=%s $(NVCUFLAGS) -dc $< -o $@\n' ${op%:*} ${type%:*}
      objects="$objects $object"
    done
  done
done
echo "GENOBJS :=$objects"
