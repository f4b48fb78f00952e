package store

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/archive"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

var roomy = archive.Limits{Bytes: 1 << 20, Entries: 10}

func TestOpen(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	for location, refusal := range map[string]string{
		"a folder": "", "oci://127.0.0.1:1/lab/nccl": "", "OCI+HTTP://127.0.0.1:1/nccl/": "",
		"registry.example.com/lab/nccl": "no scheme", "localhost:5000/nccl": "no scheme", "me@host:store": "no scheme", "./ghcr.io/x": "",
		"s3://bucket": "not a store", "oci://127.0.0.1:1/nccl:tag": "not a repository", "oci://me:pw@127.0.0.1:1/nccl": "credentials",
	} {
		if _, err := Open(location); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: %v", location, err)
		}
	}
}

// filled returns a folder store with one entry, and the path of that entry's file.
func filled(t *testing.T) (s *kit.Shell, shared *Store, blob string) {
	s = &kit.Shell{T: t, Dir: t.TempDir()}
	s.Write("first/run", "#!/bin/sh\n")
	kit.Check(t, os.Symlink("run", s.Path("first/link")))
	shared = kit.Must(Open(s.Path("store")))(t)
	if kit.Must(shared.Put(t.Context(), "entry", s.Path("first"), s.Dir))(t) != Published {
		t.Fatal("nothing was published")
	}
	return s, shared, files.Glob(s.Path("store/entry"), "*"+blobSuffix)[0]
}

func TestTheFirstCopyOfAnEntryStays(t *testing.T) {
	s, shared, _ := filled(t)
	s.Write("second/run", "other")
	if kit.Must(shared.Put(t.Context(), "entry", s.Path("second"), s.Dir))(t) != Unchanged {
		t.Error("the entry was published twice")
	}
	got := t.TempDir()
	kit.Check(t, shared.Get(t.Context(), "entry", got, roomy))
	want := kit.Must(files.ReadTree(s.Path("first"), nil))(t)
	if differing := want.Differing(kit.Must(files.ReadTree(got, nil))(t)); len(differing) > 0 {
		t.Errorf("%v differ", differing)
	}
	if err := shared.Get(t.Context(), "other", got, roomy); !errors.Is(err, ErrAbsent) {
		t.Errorf("another name gives %v", err)
	}
}

func TestABadEntryIsNotUnpacked(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(blob string) error
		says   string
	}{
		"cut":      {func(blob string) error { return os.Truncate(blob, 10) }, "recorded hash"},
		"missing":  {os.Remove, "recorded hash"},
		"too long": {func(blob string) error { return os.Truncate(blob, 2<<20) }, "larger than the limit"},
	} {
		_, shared, blob := filled(t)
		kit.Check(t, c.damage(blob))
		dir := t.TempDir()
		err := shared.Get(t.Context(), "entry", dir, roomy)
		if left := files.Glob(dir, "*"); err == nil || !strings.Contains(err.Error(), c.says) || len(left) > 0 {
			t.Errorf("%s: %v, and it left %v", name, err, left)
		}
	}
}

func TestPublishingRemovesOnlyWhatAWriterLeft(t *testing.T) {
	s, shared, _ := filled(t)
	left, theirs := files.TempName(s.Path("store")), s.Path("store/.tmp-thesis")
	for _, dir := range []string{left, theirs} {
		s.Write(dir+"/file", "")
		kit.Check(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-2*abandoned)))
	}
	kit.Must(shared.Put(t.Context(), "another", s.Path("first"), s.Dir))(t)
	if files.Exists(left) || !files.Exists(theirs) {
		t.Errorf("the store holds %v", files.Glob(s.Path("store"), "*"))
	}
}
