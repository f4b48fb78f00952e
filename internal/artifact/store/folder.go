package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ncclbuild/internal/base/files"
)

// folder keeps each thing as <name>/<sha256>.v1.tar.zst, and publishes it by renaming that folder. It takes no
// lock, so that it suits NFS.
type folder string

const blobSuffix = ".v1.tar.zst"

// abandoned is the age at which a half-published thing is taken to be from a killed writer.
const abandoned = 24 * time.Hour

func (f folder) path(name Name, b blob) string {
	return filepath.Join(string(f), string(name), string(b.sha256)+blobSuffix)
}

func (f folder) stat(_ context.Context, name Name) (blob, error) {
	entries, err := os.ReadDir(filepath.Join(string(f), string(name)))
	if errors.Is(err, fs.ErrNotExist) {
		return blob{}, ErrAbsent
	}
	if err != nil {
		return blob{}, err
	}
	for _, entry := range entries {
		sum, isBlob := strings.CutSuffix(entry.Name(), blobSuffix)
		if !isBlob || !entry.Type().IsRegular() || strings.HasPrefix(sum, ".") {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return blob{}, err
		}
		return blob{files.Digest(sum), info.Size()}, nil
	}
	return blob{}, errDamaged
}

func (f folder) open(_ context.Context, name Name, b blob) (io.ReadCloser, error) {
	return os.Open(f.path(name, b))
}

func (f folder) put(_ context.Context, name Name, b blob, content *os.File) error {
	staged := files.TempName(string(f))
	if err := os.MkdirAll(staged, 0o777); err != nil {
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
			return ErrReadOnly
		}
		return err
	}
	defer os.RemoveAll(staged)
	for _, old := range files.Glob(string(f), files.TempPrefix+"*") {
		if info, err := os.Lstat(old); err == nil && info.IsDir() && files.IsTempName(old) && time.Since(info.ModTime()) > abandoned {
			_ = os.RemoveAll(old)
		}
	}
	path := filepath.Join(staged, string(b.sha256)+blobSuffix)
	// Whoever may enter the store may read it, whatever the writer's umask.
	if err := errors.Join(files.Grant(staged, 0o755), files.Create(path, 0o644, io.NewSectionReader(content, 0, b.size))); err != nil {
		return err
	}
	if err := files.Sync(path); err != nil {
		return err
	}
	return files.Publish(staged, filepath.Join(string(f), string(name)))
}

func (f folder) remedy(name Name, err error) string {
	if errors.Is(err, errDamaged) {
		return fmt.Sprintf("remove %s, and run `ncclbuild build` with this store to publish it again", filepath.Join(string(f), string(name)))
	}
	return "check that the store is a folder, that it is mounted, and that this user may read it"
}
