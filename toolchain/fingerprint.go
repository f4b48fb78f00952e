package toolchain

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

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/loader"
)

// Part is a piece of a toolchain, known by its content alone.
type Part struct {
	Name   string
	SHA256 files.Digest
}

// Fingerprint is all of a toolchain that can change what it makes.
type Fingerprint struct {
	Parts []Part
	// Headers lists the real path of each header that the parts cover, so that a build can tell if it uses another.
	Headers []string
	// HeaderFolders are the compiler's own include folders, as it names them.
	HeaderFolders []string
}

// member is a file of a part, under a name that does not depend on where the toolchain lies.
type member struct{ name, path string }

// Fingerprint hashes a toolchain. Files whose size, times and inode are unchanged are not read again.
func (m Machine) Fingerprint(ctx context.Context, tc Toolchain) (Fingerprint, error) {
	t, c := tc.Toolkit, tc.Compiler
	cudaHeaders := headerFiles(existing(append(slices.Clone(t.includes), tc.Runtime.Headers)...), func(string) func(string) bool { return IsCUDAHeader })
	systemHeaders := headerFiles(existing(c.includes...), func(dir string) func(string) bool {
		if slices.Contains([]string{"/usr/include", "/usr/local/include", "/usr/include/" + loader.CPU() + "-linux-gnu"}, dir) {
			return isLibcHeader
		}
		return func(string) bool { return true }
	})
	parts := []struct {
		name string
		list func() []member
	}{
		{"nvcc", func() []member { return named(t.Program, "nvcc", "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink") }},
		{"nvcc-support", t.supportFiles},
		{"cuda-headers", func() []member { return cudaHeaders }},
		{"cudart", func() []member { return []member{{"cudart", tc.Runtime.Path}} }},
		{"compiler", func() []member {
			return m.withOwnLibraries(ctx, member{"driver", c.Path}, member{"cc1plus", m.compilerFile(ctx, c, "prog", "cc1plus")})
		}},
		{"binutils", func() []member {
			return m.withOwnLibraries(ctx, member{"as", m.compilerFile(ctx, c, "prog", "as")}, member{"ld", tc.Linker}, member{"ar", tc.Archiver})
		}},
		{"system-headers", func() []member { return systemHeaders }},
		{"system-libraries", func() []member {
			return named(func(name string) string { return m.compilerFile(ctx, c, "file", name) }, linkInputs...)
		}},
	}
	result := Fingerprint{Parts: make([]Part, len(parts)), HeaderFolders: c.includes}
	var group errgroup.Group
	for i, part := range parts {
		group.Go(func() error {
			sum, err := m.hashMembers(part.list())
			result.Parts[i] = Part{part.name, sum}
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

// linkInputs are the files that the compiler adds to a link.
var linkInputs = strings.Fields(`crt1.o Scrt1.o crti.o crtn.o crtbegin.o crtbeginS.o crtend.o crtendS.o libgcc.a libgcc_s.so.1
	libstdc++.a libstdc++.so libstdc++_nonshared.a libc.so.6 libc_nonshared.a libm.so.6 libpthread.so.0 librt.so.1 libdl.so.2`)

func named(find func(string) string, names ...string) (members []member) {
	for _, name := range names {
		members = append(members, member{name, find(name)})
	}
	return members
}

func (t Toolkit) supportFiles() []member {
	members := []member{{"profile", t.Root + "/bin/nvcc.profile"}, {"link.stub", t.Root + "/bin/crt/link.stub"}}
	for _, path := range files.Glob(t.libdevice, "libdevice*.bc") {
		members = append(members, member{filepath.Base(path), path})
	}
	if i := slices.IndexFunc(t.libraries, func(dir string) bool { return files.Exists(dir + "/libcudadevrt.a") }); i >= 0 {
		// nvlink records this folder, as seen from nvcc, in its output.
		members = append(members, member{strings.TrimPrefix(t.libraries[i], t.Root), t.libraries[i] + "/libcudadevrt.a"})
	}
	return members
}

// withOwnLibraries adds the shared libraries in which distributions keep most of binutils and of Clang.
func (m Machine) withOwnLibraries(ctx context.Context, programs ...member) []member {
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

func (m Machine) hashMembers(members []member) (files.Digest, error) {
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
	if known := m.Home.Recall("members", string(stamps)); known != "" {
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
		m.Home.Remember(string(sum), "members", string(stamps))
	}
	return sum, nil
}
