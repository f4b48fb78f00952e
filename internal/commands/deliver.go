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
		data, err := encodeJSON(result, failed)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("cannot write the result as JSON: %w", err))
			data, _ = encodeJSON(nil, failed) // two strings can always be encoded
		}
		_, _ = stdout.Write(data)
	} else if result != nil {
		result.writeText(secret.NewWriter(stdout))
	}
	if failed != nil && (!asJSON || stdout.err != nil) {
		writeError(failed)
	}
	if stdout.err != nil {
		lost := fault.Failed("cannot print the result: %v", stdout.err).Fix("check that the file or the pipe which gets standard output has room and is still open")
		writeError(lost)
		failed = errors.Join(failed, lost)
	}
	return fault.StatusOf(failed)
}

func writeError(err error) {
	fmt.Fprintf(standardError(), "error: %v\n", err)
	fmt.Fprintf(secret.NewWriter(os.Stderr), "fix: %s\n", fault.FixOf(err)) // unbroken, so that it can be copied
}

func encodeJSON(result output, failed error) (data []byte, err error) {
	fields := map[string]json.RawMessage{}
	if result != nil {
		data, err := json.Marshal(result)
		if err := errors.Join(err, json.Unmarshal(data, &fields)); err != nil {
			return nil, err
		}
	}
	if failed != nil {
		if fields["error"], err = json.Marshal(failure{failed.Error(), fault.FixOf(failed)}); err != nil {
			return nil, err
		}
	}
	if data, err = json.MarshalIndent(fields, "", "  "); err != nil {
		return nil, err
	}
	return append(secret.RedactJSON(data), '\n'), nil
}
