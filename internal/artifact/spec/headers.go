package spec

import "regexp"

// Many packages share folders such as /usr/include, so the owner of a header there is told by its name.

var cudaName = regexp.MustCompile(`^(cuda|cuComplex|crt$|cccl$|cub$|thrust$|nv$|nvfunctional$|nvtx3$|nvToolsExt|nvml\.h|` +
	`cooperative_groups|sm_\d|mma\.h|builtin_types\.h|channel_descriptor\.h|common_functions\.h|fatbinary|library_types\.h|` +
	`(device|driver|host|math|surface|texture|vector)_\w*(types|functions|config|defines|constants|parameters)\.h)`)

// IsCUDAHeader reports whether a file or folder at the top of an include folder belongs to the CUDA toolkit's core. Those
// are the headers that a spec's toolchain covers, so the answer for a name must never change.
func IsCUDAHeader(name string) bool { return cudaName.MatchString(name) }
