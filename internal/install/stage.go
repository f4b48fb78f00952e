package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// stage prepares every change, with its backup, in the record's temporary folder, and touches nothing else. It then
// gives the folder its number, so a numbered folder always has a record. Earlier holds the installs before this one.
func (t Target) stage(r *record, items []item, earlier []*record) error {
	access, err := t.access()
	if err != nil {
		return err
	}
	if err := errors.Join(access.makeFolder(r.dir+"/old"), access.makeFolder(r.dir+"/new")); err != nil {
		return err
	}
	all := append(slices.Clone(earlier), r)
	var written []stagedItem
	for _, it := range items {
		files.Checkpoint()
		if err := t.stageItem(r, it, access, all); err != nil {
			return err
		}
		if !it.removes() {
			written = append(written, stagedItem{it, len(r.Changes) - 1})
		}
	}
	if err := r.describeStaged(written); err != nil {
		return err
	}
	if err := t.save(r); err != nil {
		return err
	}
	dir := t.nextDir(earlier)
	files.Checkpoint()
	if err := os.Rename(r.dir, dir); err != nil {
		return err
	}
	r.dir = dir
	return files.Sync(filepath.Dir(dir))
}

// stageItem backs up what an item replaces and writes the item. It adds the change as the record's last, without its After.
func (t Target) stageItem(r *record, it item, access access, records []*record) error {
	rel, now, err := t.clearWay(r, it.path, access)
	if err != nil {
		return err
	}
	c, i := change{Path: rel}, len(r.Changes)
	if c.Before, err = describe(now); err != nil {
		return err
	}
	if c.Before != nil {
		if err := backUp(now, r.old(i), c.Before, records); err != nil {
			return err
		}
	}
	if !it.removes() {
		if err := it.write(r.staged(i)); err != nil {
			return err
		}
		if err := access.give(r.staged(i)); err != nil {
			return err
		}
	}
	r.Changes = append(r.Changes, c)
	return nil
}

// stagedItem is an item that has been written into a record's folder, with the index of its change.
type stagedItem struct {
	item
	change int
}

// describeStaged records what was written for each item, and checks it against the hash that the item must have.
func (r *record) describeStaged(written []stagedItem) error {
	var paths []string
	for _, it := range written {
		paths = append(paths, r.staged(it.change))
	}
	entries, err := files.DescribeAll(paths)
	if err != nil {
		return err
	}
	for i, it := range written {
		if it.sum != "" && entries[i].SHA256 != it.sum {
			return fault.Failed("%s does not match its artifact's manifest", it.from).Fix("build or fetch the artifact again")
		}
		r.Changes[it.change].After = &entries[i]
	}
	return nil
}

func (it item) write(path string) error {
	switch {
	case it.link != "":
		return os.Symlink(it.link, path)
	case it.data != nil:
		return files.Create(path, 0o644, bytes.NewReader(it.data))
	}
	info, err := os.Stat(it.from)
	if err != nil {
		return err
	}
	kind := files.Regular
	if info.Mode()&0o100 != 0 {
		kind = files.Executable
	}
	if err := files.Copy(it.from, path, kind.Mode()); err != nil {
		return err
	}
	// A power cut must not leave the name of a library on an empty file. Headers are not worth the wait.
	if strings.HasSuffix(it.path, "h") {
		return nil
	}
	return files.Sync(path)
}

// clearWay makes sure that no link will lie on the way to a path, and notes the folders to be made. It returns
// the path to record, and where what now stands there can be read: a staged mirror may hold it.
func (t Target) clearWay(r *record, path string, access access) (rel, now string, err error) {
	parts := strings.Split(path, "/")
	now, mirrored := t.Base, false
	for _, part := range parts[:len(parts)-1] {
		rel, now = filepath.Join(rel, part), filepath.Join(now, part)
		if i := slices.IndexFunc(r.Changes, func(c change) bool { return c.Mirror && c.Path == rel }); i >= 0 {
			now, mirrored = r.staged(i), true
			continue
		}
		info, err := os.Lstat(now)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if !slices.Contains(r.Folders, rel) {
				r.Folders = append(r.Folders, rel)
			}
		case err != nil:
			return "", "", err
		case info.Mode()&fs.ModeSymlink == 0:
		case mirrored:
			target, err := os.Readlink(now)
			if err := errors.Join(err, os.Remove(now), access.mirror(t.path(rel), target, now)); err != nil {
				return "", "", err
			}
		case t.Kind == Wheel:
			if now, err = t.stageMirror(r, rel, access); err != nil {
				return "", "", err
			}
			mirrored = true
		case files.IsDir(now) && files.Within(files.Real(now), t.Base):
			now = files.Real(now) // such as lib, a link to lib64
			rel, _ = filepath.Rel(t.Base, now)
		default:
			return "", "", fault.Unable("%s is a link that leads out of %s, and ncclbuild does not write through such links", now, t.Base).
				Fix("use -prefix to install into the folder that the link points to")
		}
	}
	return filepath.Join(rel, parts[len(parts)-1]), filepath.Join(now, parts[len(parts)-1]), nil
}

// stageMirror adds the change that turns a link into a mirror, and returns the staged folder.
func (t Target) stageMirror(r *record, rel string, access access) (string, error) {
	link, i := t.path(rel), len(r.Changes)
	target, err := os.Readlink(link)
	if err != nil {
		return "", err
	}
	before, err := describe(link)
	if err != nil {
		return "", err
	}
	r.Changes = append(r.Changes, change{Path: rel, Before: before, Mirror: true})
	return r.staged(i), errors.Join(backUp(link, r.old(i), before, nil), access.mirror(link, target, r.staged(i)))
}
