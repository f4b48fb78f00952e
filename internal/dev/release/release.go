// Package release works out the catalog's rows for a release of NCCL from a clone.
package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
)

// Tables has the text of each table that gets a row, by its file name.
type Tables map[string]string

func (t Tables) add(name, header string, cells ...string) {
	if t[name] == "" {
		t[name] = strings.ReplaceAll(header, " ", "\t") + "\n"
	}
	t[name] += strings.Join(cells, "\t") + "\n"
}

// Write saves the tables in a folder, which NCCLBUILD_CATALOG can then name.
func (t Tables) Write(dir string) error {
	err := os.MkdirAll(dir, 0o755)
	for name, text := range t {
		err = errors.Join(err, files.Write(filepath.Join(dir, name), []byte(text)))
	}
	return err
}

var tagForm = regexp.MustCompile(`^v\d+\.\d+\.\d+-\d+$`)

// Read returns the rows that a catalog needs for a tag. It reads the tag, and not the clone's work tree. It runs make on the tag's
// makefiles, to learn their settings.
func Read(ctx context.Context, catalog recipes.Catalog, clone, tag string) (Tables, error) {
	if !tagForm.MatchString(tag) {
		return nil, fmt.Errorf("%q is not a release's tag; give one such as v2.31.2-1", tag)
	}
	dir, err := os.MkdirTemp("", "ncclbuild-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	env := run.Env{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1"} // no setting may change the files
	git := func(args ...string) (run.Result, error) {
		return run.Cmd{Path: "git", Args: args, Env: env}.Output(ctx)
	}
	if _, err := git("clone", "--quiet", "--shared", "--branch="+tag, "--", clone, dir); err != nil {
		return nil, fmt.Errorf("cannot read %s in %s: %w", tag, clone, err)
	}
	commit, err := git("-C", dir, "log", "-1", "--format=%H%x09%cs")
	if err != nil {
		return nil, err
	}
	tree, err := files.ReadTree(dir, func(rel string) bool { return rel == ".git" })
	if err != nil {
		return nil, err
	}

	tables, version := Tables{}, dotted.Find(tag)
	standards := map[int]string{}
	for _, cuda := range catalog.CUDAs() {
		s, err := readSettings(ctx, env, dir, cuda.Version)
		if err != nil {
			return nil, err
		}
		if !s.version.Equal(version) {
			return nil, fmt.Errorf("the source of %s says that it is NCCL %s", tag, s.version)
		}
		standards[cuda.Version.Major()] = s.standard
		if usual := catalog.DefaultTargets(version, cuda.Version); cuda.Version.Major() >= 12 && len(s.targets) > 0 && !slices.Equal(s.targets, usual.Sorted()) {
			tables.add("targets.tsv", "nccl cuda targets", ">= "+version.String(), "= "+cuda.Version.String(), asList(s.targets))
		}
	}
	hash, date, _ := strings.Cut(strings.TrimSpace(commit.Stdout), "\t")
	tables.add("releases.tsv", "tag commit tree_sha256 commit_date generator cxx_std cxx_std_cuda13",
		tag, hash, string(tree.Digest()), date, generatorOf(tree), standards[12], standards[13])
	for _, function := range publicFunctions(dir, tree) {
		if first, _ := catalog.FirstWith(function); first.Tag == "" || !first.Version.Less(version) {
			tables.add("symbols.tsv", "symbol first_tag", function, tag)
		}
	}
	return tables, nil
}

func generatorOf(tree files.Tree) string {
	for _, path := range []string{"src/device/generate.py", "src/collectives/device/gen_rules.sh"} {
		if _, has := tree.Find(path); has {
			return filepath.Base(path)
		}
	}
	return "none"
}

// settings is what the makefiles choose for one version of CUDA.
type settings struct {
	version  dotted.Version
	standard string
	targets  gencode.List
}

var standardFlag = regexp.MustCompile(`-std=(c\+\+\d\d)`)

func readSettings(ctx context.Context, env run.Env, dir string, cuda dotted.Version) (s settings, err error) {
	const makefile = "include $(wildcard makefiles/*.mk)\n" +
		"$(info $(NCCL_MAJOR).$(NCCL_MINOR).$(NCCL_PATCH)|$(NVCUFLAGS)|$(NVCC_GENCODE)|)\nnothing:\n\t@:\n"
	out, err := run.Cmd{Path: "make", Dir: dir, Env: env, Stdin: strings.NewReader(makefile), Args: []string{
		"--file=-", "nothing", "CUDA_VERSION=" + cuda.String(), fmt.Sprint("CUDA_MAJOR=", cuda.Major()), fmt.Sprint("CUDA_MINOR=", cuda.Minor()),
	}}.Output(ctx)
	if err != nil {
		return s, fmt.Errorf("make cannot read the makefiles: %w", err)
	}
	fields := strings.Split(text.LastLine(out.Stdout), "|")
	if len(fields) != 4 || !standardFlag.MatchString(fields[1]) {
		return s, fmt.Errorf("the makefiles name no C++ standard in NVCUFLAGS: %s", out.Stdout)
	}
	s.version, s.standard = dotted.Find(fields[0]), standardFlag.FindStringSubmatch(fields[1])[1]
	err = s.targets.UnmarshalText([]byte(fields[2]))
	s.targets = s.targets.Sorted()
	return s, err
}

func asList(targets gencode.List) string {
	var words []string
	for _, code := range targets {
		if word := code.Arch.Capability.String(); code.PTX {
			words = append(slices.DeleteFunc(words, func(other string) bool { return other == word }), word+"+PTX")
		} else {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

var (
	declared = regexp.MustCompile(`(?m)^[A-Za-z][\w *]*[ *](nccl\w+)\s*\(`)
	exported = regexp.MustCompile(`(?m)^NCCL_API(?:_CXX)?\([^,]+,\s*(nccl\w+)`)
)

// publicFunctions lists those that nccl.h declares, and those that the source marks for export, as it does for the device API.
func publicFunctions(dir string, tree files.Tree) []string {
	found := map[string]bool{}
	for _, e := range tree {
		pattern := exported
		if e.Path == "src/nccl.h.in" {
			pattern = declared
		} else if !files.Within(e.Path, "src") {
			continue
		}
		source, _ := files.Read(filepath.Join(dir, e.Path))
		for _, m := range pattern.FindAllSubmatch(source, -1) {
			found[string(m[1])] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
