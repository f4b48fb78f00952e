package commands

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/dev/kit"
)

func TestMistakesGetASuggestion(t *testing.T) {
	for line, want := range map[string]string{
		"biuld":                  "did you mean `ncclbuild build`?",
		"nccl:Instal":            "did you mean `ncclbuild install`?",
		"roll":                   "did you mean `ncclbuild rollback`?",
		"uninstall":              "did you mean `ncclbuild rollback`?",
		"--build":                "did you mean `ncclbuild build`?",
		"frobnicate":             "run `ncclbuild --help`",
		"-arch=v100 build":       "put options after the command",
		"build --acrh=v100":      "did you mean -arch?",
		"build -j 4":             "did you mean -jobs?",
		"export -output=x":       "did you mean -out?",
		"build -prefx=x":         "`ncclbuild build --help`",
		"build -nodes=a":         "did you mean the command cluster?",
		"build --dry-run":        "install, rollback, cluster or clean?",
		"status -tag=2.21":       "such as build",
		"build v100":             "did you mean -arch=v100?",
		"build 2.21.5":           "did you mean -tag=2.21.5?",
		"build cuda=12.6":        "did you mean -cuda=12.6?",
		"explain ../../go.mod":   "did you mean -log=../../go.mod?",
		"build -tag=https://a/b": "-source=https://a/b",
	} {
		words := strings.Fields(line)
		_, err := find(words[0], binary)
		if err == nil {
			_, err = read(t, words...)
		}
		fix := fault.FixOf(err)
		if fault.StatusOf(err) != fault.StatusUsage || !strings.Contains(fix, want) || strings.Contains(fix, "did you") && strings.HasPrefix(want, "`") {
			t.Errorf("%s: %v\nfix: %s\nwant %q", line, err, fix, want)
		}
	}
}

func TestMageGetsItsOwnFormOfALine(t *testing.T) {
	line := "mage -v nccl:install --arch v100 --dry-run -json=yes -force=off test -run=X NCCL:inspect a.so dev:lint"
	want := "mage -v nccl:install -arch=v100 -dryrun=true -json=true -force=false test -run=X NCCL:inspect -path=a.so dev:lint"
	if got, _, err := rewriteForMage(strings.Fields(line), only("test dev")); err != nil || strings.Join(got, " ") != want {
		t.Errorf("%q, %v", got, err)
	}
}

type unencodable struct{ Number float64 }

func (unencodable) writeText(io.Writer) {}

func TestABugIsStillOneJSONObject(t *testing.T) {
	commands, stdout, stderr := table, os.Stdout, os.Stderr
	t.Cleanup(func() { table, os.Stdout, os.Stderr = commands, stdout, stderr })
	for want, run := range map[string]func(*session, context.Context) (output, error){
		"a bug in its own code: oops": func(*session, context.Context) (output, error) { panic("oops") },
		"cannot write the result":     func(*session, context.Context) (output, error) { return unencodable{math.NaN()}, nil },
	} {
		table = slices.Clone(commands)
		table[0].run = run
		out, notes := kit.Must(os.Create(filepath.Join(t.TempDir(), "out")))(t), kit.Must(os.Create(filepath.Join(t.TempDir(), "notes")))(t)
		os.Stdout, os.Stderr = out, notes
		status := Main([]string{table[0].name, "-json"})
		os.Stdout, os.Stderr = stdout, stderr
		var got struct{ Error failure }
		kit.Check(t, json.Unmarshal(kit.Must(os.ReadFile(out.Name()))(t), &got))
		if status != int(fault.StatusFailed) || !strings.Contains(got.Error.Message, want) || got.Error.Fix == "" {
			t.Errorf("status %d and %+v, want %q", status, got, want)
		}
	}
}
