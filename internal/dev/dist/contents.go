package dist

import (
	"context"
	"os"

	"ncclbuild/internal/commands"
)

// contents is what every package holds beside the binary.
type contents struct {
	revision            Revision
	licence, thirdParty []byte
	manPages            map[string][]byte // by file name, as in ncclbuild-build.1
	completions         map[string][]byte // by shell
}

func gather(ctx context.Context, revision Revision) (c contents, err error) {
	c = contents{revision: revision, manPages: commands.ManPages(), completions: map[string][]byte{}}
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
