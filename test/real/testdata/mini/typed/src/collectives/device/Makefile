include ../../../makefiles/settings.mk
OBJDIR := $(BUILDDIR)/obj/collectives/device
RESULTS := $(BUILDDIR)/obj/device

all: $(RESULTS)/manifest

$(OBJDIR)/Makefile.rules:
	mkdir -p $(@D)
	./gen_rules.sh $(OBJDIR) > $@
-include $(OBJDIR)/Makefile.rules
OBJECTS := $(GENOBJS) $(OBJDIR)/functions.o

$(OBJDIR)/%.dep: %.cu
	touch $@

$(OBJDIR)/functions.o: functions.cu
	$(NVCC) $(NVCUFLAGS) -dc $< -o $@

$(OBJDIR)/devlink.o: $(OBJECTS)
	$(NVCC) $(NVCUFLAGS) -dlink $^ -o $@

$(RESULTS)/manifest: $(OBJECTS) $(OBJDIR)/devlink.o
	mkdir -p $(@D)
	cp $^ $(@D)
	echo $^ > $@
