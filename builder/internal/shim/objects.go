package shim

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ncclbuild/internal/base/files"
)

// The objects of a build travel through a store as a folder of finished steps, which Config.FromStore then names. Each object keeps the
// hashes of the files that it was compiled from, so another build uses only those that it would have compiled to the same bytes.

// ObjectID names an object among the finished steps.
type ObjectID struct{ Key, Entry files.Digest }

func (id ObjectID) in(steps string) string {
	return filepath.Join(steps, string(id.Key), string(id.Entry))
}

// find returns the object's folder in the first of some folders of steps that has it, or "".
func (id ObjectID) find(steps []string) string {
	if i := slices.IndexFunc(steps, func(dir string) bool { return dir != "" && files.IsDir(id.in(dir)) }); i >= 0 {
		return id.in(steps[i])
	}
	return ""
}

// Objects are those of one build.
type Objects []ObjectID

// ObjectsOf lists the objects that some events report.
func ObjectsOf(events []Event) (objects Objects) {
	for _, event := range events {
		if event.Object != (ObjectID{}) {
			objects = append(objects, event.Object)
		}
	}
	return objects
}

// AreIn reports whether there are objects, and some folders of steps have them all.
func (o Objects) AreIn(steps ...string) bool {
	return len(o) > 0 && !slices.ContainsFunc(o, func(id ObjectID) bool { return id.find(steps) == "" })
}

// formatFile has the version of a folder that Export fills.
const formatFile, objectsFormat = "format", "ncclbuild objects 1\n"

// Export copies the objects from some folders of steps into an empty one. Equal builds give equal folders.
func (o Objects) Export(to string, steps ...string) error {
	for _, id := range o {
		from, dir := id.find(steps), id.in(to)
		e, err := readEntry(from, 1)
		if err = cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
			return err
		}
		if err := cmp.Or(restoreFile(from+"/0", dir+"/0", e.Outputs[0]), files.WriteJSON(filepath.Join(dir, entryFile), e)); err != nil {
			return err
		}
	}
	return files.Write(filepath.Join(to, formatFile), []byte(objectsFormat))
}

// CheckExported makes sure that a folder has the format that Export writes. Each object is checked when it is used.
func CheckExported(dir string) error {
	if format, _ := files.Read(filepath.Join(dir, formatFile)); string(format) != objectsFormat {
		return fmt.Errorf("this version of ncclbuild does not know their format, %.40q", format)
	}
	return nil
}
