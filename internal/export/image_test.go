package export

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository"
)

// The sample is never changed. Every later release must know it for its own, and leave nothing of it when it replaces it.
func TestEveryImageVersionIsReplacedWhole(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("testdata/image-1")))
	a, err := repository.OpenTarball("testdata/tarball-2")
	check(err)
	a.Origin.URL += "/other"
	image, err := packImage(Build{Artifact: a}, t.TempDir())
	check(err)
	_, err = Request{Out: dir}.writeLayout(Build{Artifact: a}, image)
	check(err)

	var want []string
	for _, d := range append(image.Blobs, image.Manifest) {
		want = append(want, blobsOf(dir).Path(d))
		if files.Exists(blobsOf("testdata/image-1").Path(d)) {
			t.Errorf("the sample has the blob %s too, so nothing was replaced", d.Digest)
		}
	}
	slices.Sort(want)
	if got, _ := filepath.Glob(blobsOf(dir).Dir + "/*"); !slices.Equal(got, want) {
		t.Errorf("got the blobs %q, want %q", got, want)
	}
}
