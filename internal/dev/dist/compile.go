package dist

import (
	"context"
	"os"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/commands"
)

const mainPackage = "ncclbuild/cmd/ncclbuild"

// goCommand prepares the go command for a CPU, without the developer's settings that would change a binary.
func goCommand(arch cpu.Arch, args ...string) run.Cmd {
	env := run.Env(os.Environ()).With("CGO_ENABLED=0", "GOOS=linux", "GOARCH="+string(arch), "GOAMD64=v1", "GOARM64=v8.0",
		"GOFLAGS=-mod=readonly -buildvcs=false", "GOEXPERIMENT=", "GOWORK=off")
	return run.Cmd{Path: "go", Args: args, Env: env}
}

// Compile writes the static binary for a CPU. The linker is told the commit, because Go's
// own record of it depends on the clone's tags, and is missing in a git worktree.
func Compile(ctx context.Context, r Revision, arch cpu.Arch, path string) error {
	linker := "-ldflags=-s -w -buildid= -X ncclbuild/internal/commands.commit=" + r.stamp()
	return goCommand(arch, "build", "-trimpath", linker, "-o", path, mainPackage).Stream(ctx, os.Stdout, os.Stderr)
}

// contents is what every package holds beside the binary.
type contents struct {
	revision            Revision
	licence, thirdParty []byte
	manPages            map[string][]byte // by file name, as in ncclbuild-build.1
	completions         map[string][]byte // by shell
}

func gather(ctx context.Context, revision Revision) (c contents, err error) {
	c = contents{revision: revision, manPages: commands.Program().ManPages(), completions: map[string][]byte{}}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		if c.completions[shell], err = commands.Completion(shell); err != nil {
			return c, err
		}
	}
	if c.licence, err = os.ReadFile("LICENSE"); err != nil {
		return c, err
	}
	linked, err := linkedPackages(ctx)
	if err != nil {
		return c, err
	}
	c.thirdParty, err = thirdPartyLicences(linked)
	return c, err
}
