package commands

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/cli"
	"ncclbuild/internal/dev/kit"
)

var (
	advisedCommand = regexp.MustCompile("(?:`|\\$\\()ncclbuild ([a-z]+)([^`)\"\n]*)")
	advisedOption  = regexp.MustCompile(` -([a-z]+)`)
)

// The front end can respell only a command that exists.
func TestEveryCommandThatAMessageNamesExists(t *testing.T) {
	const root = "../.."
	kit.Check(t, kit.DependOnModule())
	isLeftOut := func(rel string) bool {
		return rel == "test" || rel == "dist" || rel[0] == '.' || strings.HasSuffix(rel, "_test.go")
	}
	program, count := Program(), 0
	kit.Check(t, files.Walk(root, isLeftOut, func(rel string, _ fs.DirEntry) error {
		if !slices.Contains([]string{".go", ".txt"}, filepath.Ext(rel)) {
			return nil
		}
		for _, m := range advisedCommand.FindAllStringSubmatch(string(kit.Must(os.ReadFile(filepath.Join(root, rel)))(t)), -1) {
			count++
			c, err := program.Find(m[1], program.Binary())
			if err != nil {
				t.Errorf("%s: %s: %v", rel, m[0], err)
				continue
			}
			for _, option := range advisedOption.FindAllStringSubmatch(m[2], -1) {
				if !slices.ContainsFunc(c.Options(), func(o *cli.Option) bool { return o.Name == option[1] }) {
					t.Errorf("%s: %s has no such option", rel, m[0])
				}
			}
		}
		return nil
	}))
	if count < 100 {
		t.Errorf("only %d commands were found", count)
	}
}
