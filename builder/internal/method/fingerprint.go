package method

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/loader"
	"ncclbuild/toolchain"
)

// Fingerprint is all of a toolchain that can change what it makes.
type Fingerprint struct {
	Parts []spec.Part
	// Headers lists the real path of each header that the parts cover, so that a build can tell if it uses another.
	Headers []string
	// HeaderFolders are the compiler's own include folders, as it names them.
	HeaderFolders []string
}

// Identify describes a toolchain as a spec does.
func (f Fingerprint) Identify(chain toolchain.Toolchain) spec.Toolchain {
	cuda := chain.Toolkit.Build
	if !cuda.Known() {
		cuda = chain.Toolkit.Version
	}
	return spec.Toolchain{CUDA: cuda, Compiler: chain.Compiler.Name(), SharedRuntime: !chain.Runtime.Static, StaticStdlib: chain.Compiler.Private, Parts: f.Parts}
}

// member is a file of a part, under a name that does not depend on where the toolchain lies.
type member struct{ name, path string }

// TakeFingerprint hashes a toolchain. Files whose size, times and inode are unchanged are not read again.
func TakeFingerprint(ctx context.Context, m toolchain.Machine, tc toolchain.Toolchain) (Fingerprint, error) {
	t, c := tc.Toolkit, tc.Compiler
	cudaHeaders := headerFiles(files.RealFolders(append(slices.Clone(t.Includes), tc.Runtime.Headers)...), func(string) func(string) bool { return spec.IsCUDAHeader })
	systemHeaders := headerFiles(files.RealFolders(c.Includes...), func(dir string) func(string) bool {
		if slices.Contains([]string{"/usr/include", "/usr/local/include", "/usr/include/" + cpu.Own.Multiarch()}, dir) {
			return isLibcHeader
		}
		return func(string) bool { return true }
	})
	parts := []struct {
		name string
		list func() []member
	}{
		{"nvcc", func() []member { return named(t.Program, "nvcc", "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink") }},
		{"nvcc-support", func() []member { return supportFiles(t) }},
		{"cuda-headers", func() []member { return cudaHeaders }},
		{"cudart", func() []member { return []member{{"cudart", tc.Runtime.Path}} }},
		{"compiler", func() []member {
			return withOwnLibraries(ctx, member{"driver", c.Path}, member{"cc1plus", m.CompilerFile(ctx, c, "prog", "cc1plus")})
		}},
		{"binutils", func() []member {
			return withOwnLibraries(ctx, member{"as", m.CompilerFile(ctx, c, "prog", "as")}, member{"ld", tc.Linker}, member{"ar", tc.Archiver})
		}},
		{"system-headers", func() []member { return systemHeaders }},
		{"system-libraries", func() []member {
			return named(func(name string) string { return m.CompilerFile(ctx, c, "file", name) }, linkInputs...)
		}},
	}
	result := Fingerprint{Parts: make([]spec.Part, len(parts)), HeaderFolders: c.Includes}
	var group errgroup.Group
	for i, part := range parts {
		group.Go(func() error {
			sum, err := hashMembers(m.Home, part.list())
			result.Parts[i] = spec.Part{Name: part.name, SHA256: sum}
			return err
		})
	}
	for _, header := range slices.Concat(cudaHeaders, systemHeaders) {
		result.Headers = append(result.Headers, header.path)
	}
	if err := group.Wait(); err != nil {
		return Fingerprint{}, err
	}
	return result, ctx.Err() // a cancelled question would look like a missing file
}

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

// linkInputs are the files that the compiler adds to a link.
var linkInputs = strings.Fields(`crt1.o Scrt1.o crti.o crtn.o crtbegin.o crtbeginS.o crtend.o crtendS.o libgcc.a libgcc_s.so.1
	libstdc++.a libstdc++.so libstdc++_nonshared.a libc.so.6 libc_nonshared.a libm.so.6 libpthread.so.0 librt.so.1 libdl.so.2`)

func named(find func(string) string, names ...string) (members []member) {
	for _, name := range names {
		members = append(members, member{name, find(name)})
	}
	return members
}

func supportFiles(t toolchain.Toolkit) []member {
	members := []member{{"profile", t.Root + "/bin/nvcc.profile"}, {"link.stub", t.Root + "/bin/crt/link.stub"}}
	for _, path := range files.Glob(t.Libdevice, "libdevice*.bc") {
		members = append(members, member{filepath.Base(path), path})
	}
	if i := slices.IndexFunc(t.Libraries, func(dir string) bool { return files.Exists(dir + "/libcudadevrt.a") }); i >= 0 {
		// nvlink records this folder, as seen from nvcc, in its output.
		members = append(members, member{strings.TrimPrefix(t.Libraries[i], t.Root), t.Libraries[i] + "/libcudadevrt.a"})
	}
	return members
}

// withOwnLibraries adds the shared libraries in which distributions keep most of binutils and of Clang.
func withOwnLibraries(ctx context.Context, programs ...member) []member {
	system := loader.ReadSystem(ctx, "/")
	members := slices.Clone(programs)
	for _, program := range programs {
		for _, o := range loader.Start(system, program.path, nil).Objects {
			if slices.ContainsFunc([]string{"libbfd", "libopcodes", "libLLVM", "libclang"}, func(p string) bool { return strings.HasPrefix(o.Soname, p) }) {
				members = append(members, member{o.Soname, o.Path})
			}
		}
	}
	return members
}

// headerFiles lists the files below real folders, following links. Filter chooses, for a folder, which top-level names count.
func headerFiles(dirs []string, filter func(dir string) func(name string) bool) (members []member) {
	const maxDepth = 12 // ends a loop of links
	var walk func(dir, name string, keep func(string) bool)
	walk = func(dir, name string, keep func(string) bool) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if keep != nil && !keep(entry.Name()) {
				continue
			}
			path, isDir := dir+"/"+entry.Name(), entry.IsDir()
			if entry.Type()&os.ModeSymlink != 0 {
				path = files.Real(path)
				isDir = files.IsDir(path)
			}
			if !isDir {
				members = append(members, member{name + "/" + entry.Name(), path})
			} else if strings.Count(name, "/") < maxDepth && !slices.Contains(dirs, path) {
				walk(path, name+"/"+entry.Name(), nil)
			}
		}
	}
	used := 0
	for _, dir := range dirs {
		before := len(members)
		if walk(dir, fmt.Sprint(used), filter(dir)); len(members) > before {
			used++ // a folder that adds nothing, such as an empty /usr/local/include, must not shift the others' names
		}
	}
	return members
}

func hashMembers(home cache.Dir, members []member) (files.Digest, error) {
	// A file changed within the clock's resolution of being hashed could keep its times, so young files are not remembered.
	const settled = 2 * time.Second
	var present []member
	var stamps []byte
	young := false
	for _, f := range members {
		var s syscall.Stat_t
		if syscall.Stat(f.path, &s) == nil {
			present = append(present, f)
			stamps = fmt.Appendf(stamps, "%s\x00%s\x00%d %d %d %d\n", f.name, f.path, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano())
			young = young || time.Since(time.Unix(s.Ctim.Unix())) < settled
		}
	}
	if known := home.Recall("members", string(stamps)); known != "" {
		return files.Digest(known), nil
	}
	var words []string
	hasher := asPackaged{}
	for _, f := range present {
		sum, err := hasher.hash(f.path)
		if err != nil {
			return "", err
		}
		words = append(words, f.name, string(sum))
	}
	sum := files.HashWords(words...)
	if !young {
		home.Remember(string(sum), "members", string(stamps))
	}
	return sum, nil
}
