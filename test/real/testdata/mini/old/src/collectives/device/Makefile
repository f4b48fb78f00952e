include ../../../makefiles/settings.mk
OBJDIR := $(BUILDDIR)/obj/device

all: $(OBJDIR)/manifest

$(OBJDIR)/rules:
	mkdir -p $(@D)
	./gen_rules.sh $(OBJDIR) > $@
-include $(OBJDIR)/rules
OBJECTS += $(OBJDIR)/table.o

$(OBJDIR)/%.dep: %.cu
	$(NVCC) $(NVCUFLAGS) -M $< -o $@
	grep -q $< $@

$(OBJDIR)/table.o: ../../include/table.cu
	$(NVCC) $(NVCUFLAGS) -dc $< -o $@

$(OBJDIR)/devlink.o: $(OBJECTS)
	$(NVCC) $(NVCUFLAGS) -dlink $^ -o $@

$(OBJDIR)/manifest: $(OBJECTS) $(OBJDIR)/devlink.o
	ar cr $(OBJDIR)/colldevice.a $^
	echo $(OBJDIR)/colldevice.a > $@
