package commands

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"ncclbuild/internal/cli"
	"ncclbuild/internal/dev/kit"
)

func helpOf(write func(io.Writer)) string {
	var help strings.Builder
	write(&help)
	return help.String()
}

func TestHelpFits80Columns(t *testing.T) {
	all := helpOf(Program().WriteHelp)
	for _, c := range Program().Commands {
		if !strings.Contains(all, c.Summary) {
			t.Errorf("the summary of %s takes more than one line", c.Name)
		}
		all += helpOf(c.WriteHelp)
	}
	for line := range strings.SplitSeq(all, "\n") {
		if len(line) > 80 {
			t.Errorf("too long: %s", line)
		}
	}
}

func TestHelpSpeaksOfTheCommandAtHand(t *testing.T) {
	for _, c := range []struct{ command, has, lacks string }{
		{"lock", "The lock file to write. Default: ncclbuild.lock. Variable: NCCLBUILD_LOCK", "Use exactly"},
		{"list", "Default: this machine's cache. No variable sets this option.", "NCCLBUILD_STORE"},
		{"inspect", "Variable: NCCLBUILD_ARCH", "NVCC_GENCODE"},
		{"build", "Variables: NCCLBUILD_JOBS, MAX_JOBS", "no effect"},
		{"detect", "to list first. Variables:", "Default: the best"},
	} {
		help := strings.Join(strings.Fields(helpOf(kit.Must(Program().Find(c.command, Program().Binary()))(t).WriteHelp)), " ")
		if !strings.Contains(help, c.has) || strings.Contains(help, c.lacks) {
			t.Errorf("the help of %s should have %q and not %q:\n%s", c.command, c.has, c.lacks, help)
		}
	}
	for _, o := range options {
		var named []string
		for commands := range o.In {
			for _, name := range only(commands) {
				if !slices.Contains(o.Commands, name) || slices.Contains(named, name) {
					t.Errorf("-%s has words for %s twice, or though that command lacks it", o.Name, name)
				}
				named = append(named, name)
			}
		}
	}
}

// callsIn returns the arguments of each call of ncclbuild in a line for a shell.
func callsIn(t *testing.T, line string) (calls [][]string) {
	for node := range syntax.Preorder(kit.Must(syntax.NewParser().Parse(strings.NewReader(line), ""))(t)) {
		if call, isCall := node.(*syntax.CallExpr); isCall && call.Args[0].Lit() == "ncclbuild" {
			calls = append(calls, kit.Must(expand.Fields(nil, call.Args[1:]...))(t))
		}
	}
	return calls
}

func TestEveryExampleParses(t *testing.T) {
	for _, c := range Program().Commands {
		if len(c.Examples) < 1 || len(c.Examples) > 2 {
			t.Errorf("%s has %d examples", c.Name, len(c.Examples))
		}
		for _, e := range c.Examples {
			calls := callsIn(t, e.Line)
			if len(calls) != 1 || calls[0][0] != c.Name {
				t.Fatalf("%q is no example of %s", e.Line, c.Name)
			}
			s, err := read(t, calls[0]...)
			if err != nil || s.Has(optArch) && !namesGPUs(s.Text(optArch)) {
				t.Errorf("%q does not parse: %v", e.Line, err)
			}
		}
	}
}

func TestManShowsEachPageWithoutWarnings(t *testing.T) {
	pages := Program().ManPages()
	show := func(name string, wanted ...string) {
		man := exec.Command(kit.Program(t, "man"), "--warnings=w", "--local-file", "-")
		man.Stdin, man.Env = bytes.NewReader(pages[name]), []string{"PATH=" + kit.SystemPath, "LC_ALL=C.UTF-8", "MANWIDTH=120"}
		if shown := kit.Finish(t, man).Want(0, wanted...); shown.Stderr != "" {
			t.Errorf("%s: %s", name, shown.Stderr)
		}
	}
	show("ncclbuild.1", "ncclbuild-install(1)", "NCCLBUILD_HOME", "EXIT STATUS")
	for _, c := range Program().Commands {
		lines := cli.Each(c.Examples, func(e cli.Example) string { return e.Line }) // with ASCII dashes and quotes, to be pasted
		show("ncclbuild-"+c.Name+".1", append(lines, cli.Each(c.Options(), func(o *cli.Option) string { return o.With(o.Argument) })...)...)
	}
}

func TestTheReferenceIsUpToDate(t *testing.T) {
	if diff := cmp.Diff(string(kit.Must(os.ReadFile("../../docs/reference/commands.md"))(t)), string(Reference())); diff != "" {
		t.Errorf("run `go tool mage dev:generate`:\n%s", diff)
	}
}
