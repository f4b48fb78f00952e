// Command ncclbuild builds NCCL for the GPUs at hand and installs it where Python loads it.
package main

import (
	"os"

	"ncclbuild/internal/commands"
)

func main() { os.Exit(commands.Main(os.Args[1:])) }
