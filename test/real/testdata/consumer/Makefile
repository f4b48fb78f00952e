# Takes its settings as NCCL's own makefiles and those of nccl-tests do.
CUDA_HOME ?= /usr/local/cuda
CUDA_LIB ?= $(CUDA_HOME)/lib64
CUDA_INC ?= $(CUDA_HOME)/include
NVCC ?= $(CUDA_HOME)/bin/nvcc
CUDARTLIB ?= cudart
NVCC_GENCODE ?= -gencode=arch=compute_20,code=sm_20

includes := -I$(NCCL_HOME)/include $(addprefix -I,$(shell mpicc --showme:incdirs)) -DOMPI_SKIP_MPICXX
libraries := -L$(CUDA_LIB) -l$(CUDARTLIB) -lrt -L$(NCCL_HOME)/lib -lnccl $(addprefix -L,$(shell mpicc --showme:libdirs)) -lmpi

all: ranks ranks-by-cxx version

ranks.o: ranks.cu
	$(NVCC) -ccbin $(CXX) $(NVCC_GENCODE) $(includes) -c $< -o $@

ranks: ranks.o
	$(NVCC) -ccbin $(CXX) $(NVCC_GENCODE) $< $(libraries) -o $@

ranks-by-cxx: ranks.o
	$(CXX) $(LDFLAGS) $< $(libraries) -o $@

version: version.c
	mpicc -I$(CUDA_INC) $(includes) $< $(libraries) -o $@
