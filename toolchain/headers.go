package toolchain

import (
	"regexp"
	"slices"
	"strings"
)

// Many packages share folders such as /usr/include, so the owner of a header there is told by its name.

var cudaName = regexp.MustCompile(`^(cuda|cuComplex|crt$|cccl$|cub$|thrust$|nv$|nvfunctional$|nvtx3$|nvToolsExt|nvml\.h|` +
	`cooperative_groups|sm_\d|mma\.h|builtin_types\.h|channel_descriptor\.h|common_functions\.h|fatbinary|library_types\.h|` +
	`(device|driver|host|math|surface|texture|vector)_\w*(types|functions|config|defines|constants|parameters)\.h)`)

// IsCUDAHeader reports whether a file or folder at the top of an include folder belongs to the CUDA toolkit's core.
func IsCUDAHeader(name string) bool { return cudaName.MatchString(name) }

var libcFolders = strings.Fields("arpa asm asm-generic bits gnu linux net netinet netpacket rdma rpc sys")

var libcFiles = strings.Fields(`alloca assert byteswap complex ctype dirent dlfcn elf endian err errno execinfo fcntl
	features features-time64 fenv fnmatch getopt glob gnu-versions grp iconv ifaddrs inttypes langinfo libgen libintl limits link locale
	malloc math memory netdb nl_types poll pthread pwd regex sched search semaphore setjmp signal spawn stdc-predef stdint stdio
	stdlib string strings syscall syslog termios tgmath threads time uchar ucontext unistd utime wait wchar wctype xlocale libio _G_config`)

// isLibcHeader reports whether a file or folder at the top of an include folder belongs to the C library or the kernel.
func isLibcHeader(name string) bool {
	stem, isHeader := strings.CutSuffix(name, ".h")
	return isHeader && slices.Contains(libcFiles, stem) || slices.Contains(libcFolders, name)
}
