package builder

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"ncclbuild/builder/internal/method"
	"ncclbuild/builder/internal/resolve"
	"ncclbuild/internal/base/fault"
	"ncclbuild/toolchain"
)

func noClang(why string) error {
	return fault.Unable("-make=EMIT_LLVM_IR=1 needs a clang with %s beside it, and %s", strings.Join(toolchain.LLVMPrograms, ", "), why).
		Fix("install a newer one, as with `sudo apt install clang-19 llvm-19`, or conda-forge's clang and llvm-tools")
}

// withClang adds to a toolchain the newest clang that makes bitcode with it, or else the one that the lock names.
func (b *Builder) withClang(ctx context.Context, r resolution, without resolve.Probe) resolve.Probe {
	var working []resolve.Probe
	var failures []string
	for _, llvm := range b.machine.LLVMs(ctx) {
		p := without
		p.Toolchain.LLVM = llvm
		if p.Fingerprint, p.Err = p.Fingerprint.WithLLVM(ctx, b.machine.Home, llvm); p.Err == nil {
			p.Err = b.probeClang(ctx, p)
		}
		switch {
		case p.Err != nil:
			failures = append(failures, p.Err.Error())
		case r.Lock == nil || slices.Equal(p.Fingerprint.Parts, r.Lock.Spec.Settings().Toolchain.Parts):
			return p
		default:
			working = append(working, p)
		}
	}
	if len(working) > 0 {
		return working[0] // the planner will show how it differs from the lock
	}
	without.Err = noClang(strings.Join(failures, "; "))
	return without
}

func (b *Builder) probeClang(ctx context.Context, p resolve.Probe) error {
	question := []string{"probe of clang", fmt.Sprint(p.Fingerprint.Parts)}
	if b.machine.Home.Recall(question...) != "" {
		return nil
	}
	dir, err := b.client.Lease.Scratch(ctx)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err = method.ProbeBitcode(ctx, b.machine.Env, p.Toolchain, dir); err == nil {
		b.machine.Home.Remember("passes", question...)
	}
	return err
}
