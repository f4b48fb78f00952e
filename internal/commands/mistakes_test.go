package commands

import (
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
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
		"build -tag=https://a/b": "-source=https://a/b",
	} {
		words := strings.Fields(line)
		_, err := Program().Find(words[0], Program().Binary())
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
	if got, _, err := Program().RewriteForMage(strings.Fields(line), only("test dev")); err != nil || strings.Join(got, " ") != want {
		t.Errorf("%q, %v", got, err)
	}
}
