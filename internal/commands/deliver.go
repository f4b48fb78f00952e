package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/secret"
)

// standardError returns the writer for notes. Secrets are hidden before a line is broken to fit the terminal.
func standardError() io.Writer { return secret.NewWriter(noteWriter{os.Stderr}) }

// checkedFile remembers the first write that failed, so that code which prints need not look at each one.
type checkedFile struct {
	file *os.File
	err  error
}

func (f *checkedFile) Fd() uintptr { return f.file.Fd() }

func (f *checkedFile) Write(p []byte) (n int, err error) {
	if f.err == nil {
		n, f.err = f.file.Write(p)
	}
	return n, f.err
}

// textResult is a result that has no JSON form, such as the help.
type textResult func(w io.Writer)

func (r textResult) writeText(w io.Writer) { r(w) }

type failure struct {
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// finish prints a result, an error or both. All that goes to standard output goes through here.
func finish(result output, failed error, asJSON bool) fault.Status {
	stdout := &checkedFile{file: os.Stdout}
	if asJSON {
		stdout.err = writeJSON(stdout, result, failed)
	} else if result != nil {
		result.writeText(secret.NewWriter(stdout))
	}
	if failed != nil && (!asJSON || stdout.err != nil) {
		writeError(failed)
	}
	if stdout.err != nil {
		lost := fault.Failed("cannot print the result: %v", stdout.err).Fix("send standard output to a place that can take it")
		writeError(lost)
		failed = errors.Join(failed, lost)
	}
	return fault.StatusOf(failed)
}

func writeError(err error) {
	fmt.Fprintf(standardError(), "error: %v\n", err)
	fmt.Fprintf(secret.NewWriter(os.Stderr), "fix: %s\n", fault.FixOf(err)) // unbroken, so that it can be copied
}

func writeJSON(w io.Writer, result output, failed error) (err error) {
	fields := map[string]json.RawMessage{}
	if result != nil {
		data, err := json.Marshal(result)
		if err := errors.Join(err, json.Unmarshal(data, &fields)); err != nil {
			return err
		}
	}
	if failed != nil {
		if fields["error"], err = json.Marshal(failure{failed.Error(), fault.FixOf(failed)}); err != nil {
			return err
		}
	}
	data, err := json.MarshalIndent(fields, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(secret.RedactJSON(data), '\n'))
	return err
}
