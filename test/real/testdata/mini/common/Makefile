BUILDDIR ?= $(abspath build)

src.build:
	$(MAKE) -C src BUILDDIR=$(abspath $(BUILDDIR))
