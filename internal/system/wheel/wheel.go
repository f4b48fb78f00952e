// Package wheel writes Python wheels. The same files give the same bytes, since a wheel records nothing of this machine.
package wheel

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/pyenv"
)

// anyPython starts the tags of a wheel that holds no extension module.
const anyPython = "py3-none-"

// Wheel describes a wheel that suits any Python 3 on some platforms.
type Wheel struct {
	Name      string // with underscores, as in nvidia_nccl_cu12
	Version   string
	Platforms []string // sorted, as in manylinux_2_17_x86_64

	Summary     string // one line
	Description string // lines of plain text, or none

	Time time.Time // the date of its files, from 1980 on

	Files []File // in the order in which they are written
}

// File is a member of a wheel.
type File struct {
	Path string // below site-packages, or below one of the folders that Info, Licences and Data return
	Kind files.Kind

	// One of these gives the content.
	From string // a file to read
	Data []byte
}

// FileName returns the name that installers demand of the wheel's file.
func (w Wheel) FileName() string {
	return fmt.Sprintf("%s-%s-%s%s.whl", w.Name, w.Version, anyPython, strings.Join(w.Platforms, "."))
}

// Info returns the folder of the wheel's metadata, with its last slash.
func (w Wheel) Info() string { return w.Name + "-" + w.Version + ".dist-info/" }

// Licences returns the folder whose files the metadata lists as licences.
func (w Wheel) Licences() string { return w.Info() + "licenses/" }

// Data returns the folder of files that are installed outside site-packages. Those in its "scripts" go into the
// environment's bin, and those in its "data" go below the environment's top.
func (w Wheel) Data() string { return w.Name + "-" + w.Version + ".data/" }

// Write writes the wheel's files, and then its metadata.
func (w Wheel) Write(out io.Writer) error {
	a := archive{zip: zip.NewWriter(out), date: time.Unix(max(w.Time.Unix(), earliest), 0).UTC()}
	for _, list := range [][]File{w.Files, w.metadata()} {
		for _, f := range list {
			if err := a.add(f); err != nil {
				return err
			}
		}
	}
	var record bytes.Buffer
	if err := csv.NewWriter(&record).WriteAll(append(a.record, []string{w.Info() + "RECORD", "", ""})); err != nil {
		return err
	}
	if err := a.add(File{Path: w.Info() + "RECORD", Kind: files.Regular, Data: record.Bytes()}); err != nil {
		return err
	}
	return a.zip.Close()
}

func (w Wheel) metadata() []File {
	project := fmt.Appendf(nil, "Metadata-Version: 2.4\nName: %s\nVersion: %s\nSummary: %s\n", strings.ReplaceAll(w.Name, "_", "-"), w.Version, w.Summary)
	for _, f := range w.Files {
		if name, isLicence := strings.CutPrefix(f.Path, w.Licences()); isLicence {
			project = fmt.Appendf(project, "License-File: %s\n", name)
		}
	}
	if w.Description != "" {
		project = fmt.Appendf(project, "Description-Content-Type: text/plain\n\n%s", w.Description)
	}
	format := []byte("Wheel-Version: 1.0\nGenerator: ncclbuild\nRoot-Is-Purelib: false\n")
	for _, platform := range w.Platforms {
		format = fmt.Appendf(format, "Tag: %s%s\n", anyPython, platform)
	}
	return []File{{Path: w.Info() + "METADATA", Kind: files.Regular, Data: project}, {Path: w.Info() + "WHEEL", Kind: files.Regular, Data: format}}
}

// archive is a zip file that keeps the rows of RECORD as its members are added.
type archive struct {
	zip    *zip.Writer
	date   time.Time
	record [][]string
}

// earliest is 1 January 1980, the first date that a zip file can hold.
const earliest = 315532800

func (a *archive) add(f File) error {
	var content io.Reader = bytes.NewReader(f.Data)
	if f.From != "" {
		file, err := os.Open(f.From)
		if err != nil {
			return err
		}
		defer file.Close()
		content = file
	}
	header := &zip.FileHeader{Name: f.Path, Method: zip.Deflate, Modified: a.date}
	header.SetMode(f.Kind.Mode())
	member, err := a.zip.CreateHeader(header)
	if err != nil {
		return err
	}
	var size counter
	sum, err := files.HashReader(io.TeeReader(content, io.MultiWriter(member, &size)))
	a.record = append(a.record, []string{f.Path, pyenv.RecordHash(sum), strconv.Itoa(int(size))})
	return err
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
