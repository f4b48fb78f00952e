package kit

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ncclbuild/internal/base/files"
)

// Golden fails the test unless got is the text of a file. Such files record released behaviour, so there is no way to
// update them: a difference is a fault in the code.
func Golden(t testing.TB, path, got string) {
	t.Helper()
	want := string(Must(os.ReadFile(path))(t))
	if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("the result (+) differs from %s (-):\n%s", path, diff)
	}
}

// KeepsAll fails the test for each line of a file that is not among the present ones.
func KeepsAll(t testing.TB, path string, present []string) {
	t.Helper()
	for line := range strings.Lines(string(Must(os.ReadFile(path))(t))) {
		if line = strings.TrimSpace(line); !slices.Contains(present, line) {
			t.Errorf("this was released, and is now gone or changed: %s", line)
		}
	}
}

// moduleRoot returns the folder of this checkout's go.mod.
func moduleRoot() (string, error) {
	root, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for !files.Exists(filepath.Join(root, "go.mod")) && root != "/" {
		root = filepath.Dir(root)
	}
	return root, nil
}

// DependOnModule makes `go test` run the test again when any file of the module changes. A test that compiles the
// module in a subprocess needs this, because the test cache knows only of the files that the test itself looks at.
func DependOnModule() error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	isHidden := func(rel string) bool { return strings.HasPrefix(rel, ".") }
	return files.Walk(root, isHidden, func(rel string, _ fs.DirEntry) error {
		_, err := os.Lstat(filepath.Join(root, rel))
		return err
	})
}

// Testdata returns the whole path of a file in the package's testdata folder.
func Testdata(t testing.TB, name string) string {
	return Must(filepath.Abs(filepath.Join("testdata", name)))(t)
}
