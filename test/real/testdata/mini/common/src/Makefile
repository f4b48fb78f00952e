include ../makefiles/settings.mk
include ../makefiles/version.mk

VERSION := $(NCCL_MAJOR).$(NCCL_MINOR).$(NCCL_PATCH)
DEVICE := $(wildcard device collectives/device)
OBJECTS := $(patsubst %.cc,$(BUILDDIR)/obj/%.o,$(wildcard *.cc))
LIST := $(BUILDDIR)/obj/device/manifest
LIB := $(BUILDDIR)/lib

all: $(LIB)/libnccl.so.$(VERSION) $(LIB)/libnccl_static.a

$(BUILDDIR)/include/nccl.h: nccl.h.in
	mkdir -p $(@D)
	sed 's/@MINOR@/$(NCCL_MINOR)/; s/@PATCH@/$(NCCL_PATCH)/' $< > $@

$(BUILDDIR)/obj/%.o: %.cc $(BUILDDIR)/include/nccl.h
	mkdir -p $(@D)
	$(CXX) -I$(BUILDDIR)/include $(CXXFLAGS) -Iinclude -c $< -o $@
	$(CXX) -I$(BUILDDIR)/include $(CXXFLAGS) -Iinclude -M $< > $@.d

.PHONY: always
$(LIST): always
	$(MAKE) -C $(DEVICE)

$(LIB)/libnccl.so.$(VERSION): $(OBJECTS) $(LIST)
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -shared -Wl,--no-as-needed -Wl,-soname,libnccl.so.2 -o $@ $(OBJECTS) $$(cat $(LIST)) -L$(CUDA_LIB) -l$(CUDARTLIB) -lpthread -lrt -ldl
	ln -sf $(@F) $(LIB)/libnccl.so.2
	ln -sf libnccl.so.2 $(LIB)/libnccl.so

$(LIB)/libnccl_static.a: $(OBJECTS) $(LIST)
	mkdir -p $(@D)
	ar cr $@ $(OBJECTS) $(BUILDDIR)/obj/device/*.o
