include ../../makefiles/settings.mk
OBJDIR := $(BUILDDIR)/obj/device

all: $(OBJDIR)/manifest

$(OBJDIR)/gensrc/rules.mk: generate.py
	mkdir -p $(@D)
	./generate.py $(@D) "$(ONLY_FUNCS)"
-include $(OBJDIR)/gensrc/rules.mk
OBJECTS = $(LIB_OBJS_GEN) $(OBJDIR)/table.o $(OBJDIR)/alone.o

$(OBJDIR)/%.cu.o: $(OBJDIR)/gensrc/%.cu
	$(NVCC) $(NVCUFLAGS) -M -dc $< | grep -q :
	$(NVCC) $(NVCUFLAGS) -dc $< -o $@

$(OBJDIR)/table.o: ../include/table.cu
	$(NVCC) $(NVCUFLAGS) -dc $< -o $@

$(OBJDIR)/alone.o: alone.cu
	$(NVCC) $(NVCUFLAGS) -dw $< -o $@

$(OBJDIR)/glue.o: $(OBJECTS)
	$(NVCC) $(NVCUFLAGS) -dlink $^ -o $@

$(OBJDIR)/manifest: $(OBJECTS) $(OBJDIR)/glue.o
	echo $^ > $@
