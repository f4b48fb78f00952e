//go:build mage

// The magefile of another project, which needs an NCCL of its own. The mage:import line gives it nccl:build and the
// other commands, and Locked shows the Go API. ncclbuild's docs/guides/getting-it.md shows how to set up its go.mod.
package main

import (
	"context"
	"fmt"
	"os"

	"ncclbuild/builder"
	//mage:import
	_ "ncclbuild/targets"
	"ncclbuild/toolchain"
)

// Locked builds the NCCL that a lock file pins, or finds it in the cache, and prints the folder with its lib and include.
func Locked(ctx context.Context, lock string, source *string) error {
	machine, err := toolchain.Local()
	if err != nil {
		return err
	}
	b := builder.New(machine, os.Stderr)
	defer b.Close()
	request := builder.Request{Lock: lock}
	if source != nil {
		request.Source = *source
	}
	result, err := b.Build(ctx, request)
	if err != nil {
		return err
	}
	fmt.Println(result.Dir)
	return nil
}
