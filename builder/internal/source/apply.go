package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
)

const patchRemedy = "make it again with `git diff` against this release, with lines of context and paths from the source's top (a/src/…)"

// CheckPatches makes sure that the patches apply, by trying them on a copy of the source below the folder scratch.
func (t Tree) CheckPatches(ctx context.Context, env run.Env, scratch string, patches []Patch) error {
	if len(patches) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp(scratch, "patches")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return t.CopyPatched(ctx, env, filepath.Join(dir, "nccl"), patches)
}

// CopyPatched copies the source into a new folder and patches it there. It leaves a file beside that folder.
func (t Tree) CopyPatched(ctx context.Context, env run.Env, dir string, patches []Patch) error {
	if err := t.CopyTo(dir); err != nil {
		return err
	}
	for _, patch := range patches {
		if err := patch.Apply(ctx, env, dir); err != nil {
			return err
		}
	}
	return dropOutwardLinks(dir)
}

// Apply patches a private copy of the source, and leaves a file beside that folder.
func (p Patch) Apply(ctx context.Context, env run.Env, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	trial := dryRun{root: root, patched: map[string][]string{}}
	for _, c := range p.changes {
		if err := trial.try(c); err != nil {
			return fault.Usage("%s does not apply: %w", p.Path, err).Fix("%s", patchRemedy)
		}
	}
	// A patch is read with plain line ends, so a file with Windows ones has plain ones while it is patched.
	if err := replaceInFiles(root, trial.crlfBefore, crlf, lf); err != nil {
		return err
	}
	if err := p.gitApply(ctx, env, dir); err != nil {
		return err
	}
	if err := replaceInFiles(root, trial.crlfAfter, lf, crlf); err != nil {
		return err
	}
	if err := checkLinks(dir); err != nil {
		return fmt.Errorf("after %s: %w", p.Path, err)
	}
	return nil
}

func (p Patch) gitApply(ctx context.Context, env run.Env, dir string) error {
	file := filepath.Join(filepath.Dir(dir), "change.patch")
	if err := os.WriteFile(file, p.data, 0o644); err != nil {
		return err
	}
	out, err := git(ctx, env, dir, "apply", file)
	if out.Stderr != "" && err != nil {
		return fault.Usage("%s does not apply: %s", p.Path, strings.TrimSpace(out.Stderr)).Fix("%s", patchRemedy)
	}
	return err
}

// dryRun follows in memory what `git apply` will do, to refuse what git would accept and get wrong. What git
// refuses by itself is left to git.
type dryRun struct {
	root    *os.Root
	patched map[string][]string // the lines of each file that has been changed so far
	edited  []string            // the files that have been changed under their own names
	// The files with Windows line ends that the patch touches, by their names before and after it.
	crlfBefore, crlfAfter []string
}

func (r *dryRun) try(c change) error {
	if r.lacksPrefix(c) {
		return fmt.Errorf("the path %s/%s does not start with a/ or b/", c.dropped, c.name())
	}
	if c.IsRename && slices.Contains(r.edited, c.OldName) {
		return fmt.Errorf("it changes %s and later renames it, which would lose the change", c.OldName)
	}
	if c.OldName == c.NewName {
		r.edited = append(r.edited, c.OldName)
	}
	if c.IsBinary || len(c.TextFragments) == 0 {
		return nil
	}
	lines, err := placeHunks(r.read(c), c.TextFragments)
	if errors.Is(err, errNoFit) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.name(), err)
	}
	r.patched[c.name()] = lines
	if i := slices.Index(r.crlfAfter, c.OldName); i >= 0 {
		if !c.IsCopy {
			r.crlfAfter = slices.Delete(r.crlfAfter, i, i+1)
		}
		if !c.IsDelete {
			r.crlfAfter = append(r.crlfAfter, c.NewName)
		}
	}
	return nil
}

// lacksPrefix reports whether the folder that git would drop from a path is really part of it.
func (r *dryRun) lacksPrefix(c change) bool {
	if c.dropped == "" || c.dropped == "." {
		return false
	}
	meant := c.dropped
	if !c.IsNew {
		meant = filepath.Join(c.dropped, c.OldName)
	}
	_, err := r.root.Stat(meant)
	return err == nil && c.dropped != "a" && c.dropped != "b"
}

// read returns the lines that a change starts from.
func (r *dryRun) read(c change) []string {
	if lines, seen := r.patched[c.OldName]; c.IsNew || seen && !c.IsCopy && !c.IsRename {
		return lines
	}
	if target, err := r.root.Readlink(c.OldName); err == nil {
		return []string{target}
	}
	data, _ := r.root.ReadFile(c.OldName)
	if hasOnlyCRLF(data) && !c.hasCR() {
		data = bytes.ReplaceAll(data, crlf, lf)
		if !slices.Contains(r.crlfBefore, c.OldName) {
			r.crlfBefore, r.crlfAfter = append(r.crlfBefore, c.OldName), append(r.crlfAfter, c.OldName)
		}
	}
	return slices.Collect(strings.Lines(string(data)))
}
