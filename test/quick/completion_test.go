package quick

import (
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
)

// tabbed has what is typed after "ncclbuild ", and the line that the shell makes of it. The X is typed last, to show
// whether the shell added a space.
var tabbed = [][2]string{
	{"inst\tX", "install X"},
	{"help rollb\tX", "help rollback X"},
	{"build -ar\tX", "build -arch=X"},
	{"build --offl\tX", "build --offline X"},
	{"cluster -nod\tX", "cluster -nodes=X"},
	{"build -dryr\tX", "build -dryrX"},
	{"build -arch=v1\t", "build -arch=v100"},
	{"build -arch v1\t", "build -arch v100"},
	{"build -json --arch=k80,pasc\tX", "build -json --arch=k80,pascal X"},
	{"build -arch v100 -tag=v2.21\tX", "build -arch v100 -tag=v2.21.5-1 X"},
	{"build -tag 2.21\tX", "build -tag 2.21.5 X"},
	{"build -cuda=11.8\tX", "build -cuda=11.8 X"},
	{"build -cxx=my-own-g\tX", "build -cxx=my-own-gxx X"},
	{"export -format=wh\tX", "export -format=wheel X"},
	{"export -format=proj\tX", "export -format=projX"},
	{"build -lock=project.l\tX", "build -lock=project.lock X"},
	{"explain -log my\tX", "explain -log my train.log X"},
	{"install -prefix=proj\tX", "install -prefix=projects/X"},
	{"inspect projects/l\tX", "inspect projects/libnccl.so X"},
}

func TestTabCompletesInRealShells(t *testing.T) {
	for shell, c := range map[string]struct{ start, setUp string }{
		"bash": {"bash --norc -i", `eval "$(ncclbuild completion -shell=bash)"`},
		"zsh":  {"zsh -f -i", `bindkey -e; autoload -U compinit; compinit -u -D; eval "$(ncclbuild completion -shell=zsh)"`},
		// Packages put the script on zsh's fpath, from where it is loaded in another way.
		"zsh from fpath": {"zsh -f -i", "bindkey -e; ncclbuild completion zsh >bin/_ncclbuild; fpath+=~/bin; autoload -U compinit; compinit -u -D"},
		"fish":           {"fish --no-config -i", "ncclbuild completion -shell=fish | source"},
	} {
		t.Run(shell, func(t *testing.T) {
			kit.Program(t, strings.Fields(shell)[0])
			s := kit.NewShell(t).With("TERM=xterm", "SHELL=/bin/sh")
			for _, file := range []string{"project.lock", "my train.log", "projects/libnccl.so", "bin/my-own-gxx"} {
				s.Write(file, "#!/bin/sh\n")
			}
			s.Write("bin/record", "#!/bin/sh\nshift\necho \"$*\" >>recorded\n")
			keys := c.setUp + "\n"
			for _, line := range tabbed {
				keys += "ncclbuild " + line[0] + "\x01record \n" // Ctrl-A goes to the start of the line
			}
			terminal := s.Command("timeout", "120", kit.Program(t, "script"), "--quiet", "--command", c.start, "/dev/null")
			terminal.Stdin = strings.NewReader(keys + "exit\n")
			screen := kit.Finish(t, terminal).Want(0)
			got := strings.Split(string(kit.Must(os.ReadFile(s.Path("recorded")))(t)), "\n")
			if len(got) != len(tabbed)+1 {
				t.Fatalf("the shell ran %q\n%s", got, screen.All())
			}
			for i, line := range tabbed {
				if got[i] != line[1] {
					t.Errorf("%q became %q, want %q", line[0], got[i], line[1])
				}
			}
		})
	}
}

func TestCompletionNeedsAKnownShell(t *testing.T) {
	s := kit.NewShell(t)
	s.With("SHELL=/usr/bin/zsh").Run("completion").Want(0, "#compdef ncclbuild")
	s.Run("completion").Want(2, "SHELL is not set", "-shell=bash")
	s.Run("completion", "-shell=tcsh").Want(2, "only for bash, zsh and fish")
}
