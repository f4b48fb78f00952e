// Package targets gives a magefile the commands of ncclbuild, as nccl:build, nccl:install and so on:
//
//	import (
//		//mage:import
//		_ "ncclbuild/targets"
//	)
//
// Give options as -name=value, as in `mage nccl:build -arch=v100`.
package targets

import "github.com/magefile/mage/mg"

// Nccl holds the commands, which the ncclbuild binary has too.
type Nccl mg.Namespace
