package builder

import (
	"context"
	"fmt"
	"os"
	"strings"

	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/base/fault"
	"ncclbuild/toolchain"
)

// probe hashes a toolchain, and tries it unless the same files have passed before.
func (b *Builder) probe(ctx context.Context, need resolve.NeedProbe) (p resolve.Probe) {
	p.Toolchain = b.machine.Join(ctx, need.Toolkit, need.Runtime, need.Compiler)
	if p.Fingerprint, p.Err = need.Method.Fingerprint(b.machine, ctx, p.Toolchain); p.Err != nil {
		return p
	}
	question := []string{"probe", fmt.Sprint(p.Fingerprint.Parts), need.Standard, need.Target.Name()}
	if b.machine.Home.Recall(question...) != "" {
		return p
	}
	if p.Err = b.compileProbe(ctx, need, p.Toolchain); p.Err == nil {
		b.machine.Home.Remember("passes", question...)
	}
	return p
}

func (b *Builder) compileProbe(ctx context.Context, need resolve.NeedProbe, chain toolchain.Toolchain) error {
	dir, err := b.lease.Scratch(ctx)
	if err != nil {
		return fault.Failed("cannot make a folder to work in: %w", err).Fix("%s", fault.FixOf(err))
	}
	defer os.RemoveAll(dir)
	if err := b.machine.Probe(ctx, chain, need.Target, need.Standard, dir); err != nil {
		if full := blameDisk(err, dir, false); full != nil {
			return full
		}
		cause := strings.ReplaceAll(err.Error(), dir+"/home", chain.Toolkit.Root)
		return fmt.Errorf("%s cannot compile a test program: %s", chain.Compiler, cause)
	}
	return nil
}
