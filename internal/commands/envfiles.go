package commands

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
)

// addBuildFiles keeps the CMake package and pkg-config's files in a folder of their own in the cache, since an
// artifact cannot be added to, and puts that folder first in the search paths.
func (s *session) addBuildFiles(ctx context.Context, o envOutput, m artifact.Manifest, layout artifact.Layout) {
	lease := &cache.Lease{Dir: s.machine.Home}
	defer lease.Close()
	// The folder is named by its content, so that a later release that writes other files gets another folder.
	layout.Apart = s.machine.Home.Path(cache.BuildFiles)
	name := files.HashWords(fmt.Sprint(m.BuildFiles(layout)))
	layout.Apart = lease.Hold(ctx, cache.BuildFiles, string(name))
	if !files.IsDir(layout.Apart) {
		if err := publishBuildFiles(ctx, lease, m.BuildFiles(layout), layout.Apart); err != nil {
			fmt.Fprintf(s.notes, "warning: the files for CMake and pkg-config cannot be written to the cache, and are left out: %v\n", err)
			return
		}
	}
	o.prepend("CMAKE_PREFIX_PATH", layout.Apart)
	o.prepend("PKG_CONFIG_PATH", filepath.Join(layout.Apart, layout.Lib, "pkgconfig"))
}

func publishBuildFiles(ctx context.Context, lease *cache.Lease, list []artifact.BuildFile, dir string) error {
	staged, err := lease.Stage(ctx, cache.BuildFiles)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	for _, f := range list {
		path := filepath.Join(staged, f.Path)
		if err := files.MkdirShared(filepath.Dir(path)); err != nil {
			return err
		}
		if f.Link != "" {
			err = os.Symlink(f.Link, path)
		} else {
			err = files.Write(path, f.Data)
		}
		if err != nil {
			return err
		}
	}
	return files.Publish(staged, dir)
}
