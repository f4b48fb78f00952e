include ../../makefiles/settings.mk
OBJDIR := $(BUILDDIR)/obj/device

all: $(OBJDIR)/manifest

$(OBJDIR)/gensrc/rules.mk: generate.py
	mkdir -p $(@D)
	./generate.py $(@D)
-include $(OBJDIR)/gensrc/rules.mk
OBJECTS = $(LIB_OBJS_GEN) $(OBJDIR)/table.o $(OBJDIR)/functions.o

$(OBJDIR)/table.o: ../include/table.cu
	$(NVCC) $(NVCUFLAGS) -dc $< -o $@

$(OBJDIR)/functions.o: functions.cu
	$(NVCC) $(NVCUFLAGS) -dc $< -o $@

$(OBJDIR)/glue.o: $(OBJECTS)
	$(NVCC) $(NVCUFLAGS) -dlink $^ -o $@

$(OBJDIR)/manifest: $(OBJECTS) $(OBJDIR)/glue.o
	echo $^ > $@
