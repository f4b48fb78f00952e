package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/recipes"
)

// nvidia provides a toolkit from NVIDIA's redistributable archives. It needs no other program, and brings no compiler.
type nvidia struct{}

// receiptFile lists the archives from which a prefix was made.
const receiptFile = ".ncclbuild-archives.json"

var archiveLimits = archive.Limits{Bytes: 4 << 30, Entries: 100000}

func (nvidia) name() string { return receipt.NVIDIA }

// toolkits lists the versions that conda-forge has too in the same order, and then the older ones, newest first.
func (nvidia) toolkits(catalog recipes.Catalog) (list []Download) {
	for _, cuda := range slices.Backward(catalog.CUDAs()) {
		if archives := catalog.Archives(cuda.Version); len(archives) > 0 {
			list = append(list, fromArchives(cuda.Version, archives))
		}
	}
	rank := func(d Download) int {
		if i := slices.Index(Providable, d.cuda.String()); i >= 0 {
			return i
		}
		return len(Providable)
	}
	slices.SortStableFunc(list, func(a, b Download) int { return rank(a) - rank(b) })
	return list
}

func (nvidia) exact(list []recipes.File) Download {
	return fromArchives(receipt.CUDAOfArchives(list), list)
}

// fromArchives names the folder by the archives' hashes, so that other archives of one version never share it.
func fromArchives(cuda Version, list []recipes.File) Download {
	var words []string
	for _, f := range list {
		words = append(words, f.Name, string(f.SHA256))
	}
	return Download{
		provider: nvidia{},
		name:     "nvidia-" + files.HashWords(words...).Short(),
		what:     fmt.Sprintf("CUDA %s (%s)", cuda, cudaLicence),
		cuda:     cuda,
		glibc:    oldestGlibc,
		files:    list,
	}
}

func (nvidia) obstacle(host, Download) error { return nil }

// fetch checks every archive before it unpacks any, and merges them into one folder, as NVIDIA means them to be used.
func (nvidia) fetch(ctx context.Context, m Machine, d Download, prefix string, notes io.Writer) error {
	work := files.TempName(prefix)
	if err := os.MkdirAll(work, 0o777); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	saved := func(f recipes.File) string { return filepath.Join(work, string(f.SHA256)) }
	for _, f := range d.files {
		if err := m.mirror().get(ctx, f, saved(f), notes); err != nil {
			return err
		}
	}
	for _, f := range d.files {
		if err := errors.Join(ctx.Err(), merge(saved(f), path.Base(f.Name), prefix)); err != nil {
			return err
		}
	}
	// nvcc looks in lib64, and the archives have only lib.
	if err := os.Symlink("lib", filepath.Join(prefix, "lib64")); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return files.WriteJSON(filepath.Join(prefix, receiptFile), d.files)
}

// merge moves the files of an archive into prefix. Each archive has a LICENSE, which is kept under the archive's name.
func merge(tarball, name, prefix string) error {
	unpacked, err := os.MkdirTemp(filepath.Dir(tarball), "")
	if err != nil {
		return err
	}
	if err := archive.UnpackFile(tarball, unpacked, archiveLimits); err != nil {
		return fmt.Errorf("cannot unpack %s: %w", name, err)
	}
	top := archive.Top(unpacked)
	return files.Walk(top, nil, func(rel string, _ fs.DirEntry) error {
		target := filepath.Join(prefix, rel)
		if rel == "LICENSE" {
			component, _, _ := strings.Cut(name, "-")
			target += "." + component
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		return os.Rename(filepath.Join(top, rel), target)
	})
}

func (nvidia) receipt(prefix string) []recipes.File {
	list, _ := files.ReadJSON[[]recipes.File](filepath.Join(prefix, receiptFile))
	return list
}

func (n nvidia) needed(prefix string) []string {
	if len(n.receipt(prefix)) == 0 {
		return nil
	}
	return strings.Fields("bin/nvcc bin/cudafe++ bin/fatbinary bin/nvlink bin/ptxas nvvm/bin/cicc include/cuda_runtime.h lib/libcudart_static.a")
}
