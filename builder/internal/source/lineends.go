package source

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/base/files"
)

var lf, crlf = []byte("\n"), []byte("\r\n")

// hasOnlyCRLF reports whether a text has lines, and all end as on Windows.
func hasOnlyCRLF(data []byte) bool {
	return bytes.Contains(data, crlf) && bytes.Count(data, crlf) == bytes.Count(data, lf)
}

// ScriptWithCRLF returns the first makefile or script that has Windows line ends, or "". Compilers accept those, but
// make and the #! line of a script do not.
func (t Tree) ScriptWithCRLF() string {
	for _, e := range t.Files {
		isScript := filepath.Base(e.Path) == "Makefile" || slices.Contains([]string{".mk", ".py", ".sh"}, filepath.Ext(e.Path))
		if !isScript || e.Kind == files.Link {
			continue
		}
		if data, _ := files.Read(filepath.Join(t.Dir, e.Path)); hasOnlyCRLF(data) {
			return e.Path
		}
	}
	return ""
}

// replaceInFiles replaces one sequence of bytes by another in some files of a private copy of the source.
func replaceInFiles(root *os.Root, names []string, from, to []byte) error {
	for _, name := range names {
		data, err := root.ReadFile(name)
		if err != nil {
			return err
		}
		if err := root.WriteFile(name, bytes.ReplaceAll(data, from, to), 0o644); err != nil {
			return err
		}
	}
	return nil
}
