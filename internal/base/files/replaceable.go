package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// CheckReplaceable makes sure that a result can be written to a path that the user chose, and nothing of theirs be lost.
// The path, or the file that it is a link to, must be absent, empty, or an earlier result, which isEarlier recognises.
// What names such a result in the error.
func CheckReplaceable(path, what string, isEarlier func(content io.Reader) bool) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is a broken symbolic link", path)
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not an ordinary file", path)
	case info.Size() == 0:
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if !isEarlier(f) {
		return fmt.Errorf("%s exists, and is not %s", path, what)
	}
	return nil
}
