CUDA_HOME ?= /usr/local/cuda
CUDA_INC ?= $(CUDA_HOME)/include
CUDA_LIB ?= $(CUDA_HOME)/lib64
CUDARTLIB ?= cudart_static
DEBUG ?= 0
NVCC = $(CUDA_HOME)/bin/nvcc
CUDA_VERSION = $(shell which $(NVCC) >/dev/null && $(NVCC) --version | sed -n 's/.*release \(.*\),.*/\1/p')
OPTIMISE := $(if $(filter 0,$(DEBUG)),-O3,-O0)

# As in NCCL, the toolkit's headers come before the source's own, and flags from the environment are added.
CXXFLAGS := -std=c++11 -fPIC -g $(OPTIMISE) -DCUDA='"$(CUDA_VERSION)"' -I $(CUDA_INC) $(CXXFLAGS)
NVCUFLAGS := -ccbin $(CXX) -std=c++11 $(NVCC_GENCODE) $(OPTIMISE) -Xfatbin -compress-all --compiler-options "-fPIC -fvisibility=hidden"
