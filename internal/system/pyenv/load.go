package pyenv

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/run"
)

//go:embed load.py
var loadScript string

// Loaded is what an interpreter really loads.
type Loaded struct {
	Paths   []string // each copy of NCCL in the process
	Version int      // what the first one's ncclGetVersion says
	Through string   // what pulled it in
	Errors  []string // of the imports that failed on the way
}

// Load has the environment's interpreter load NCCL as its programs do: by importing torch if that uses it, or else
// through the first library that needs it. The last resort is the file at fallback.
func (e *Env) Load(ctx context.Context, environ run.Env, fallback string) (Loaded, error) {
	var tries [][]string // each has what to load, in order
	if torch := e.Torch(); torch != nil && torch.SharedNCCL {
		tries = append(tries, []string{"torch"})
	}
	for _, consumer := range Consumers(e.Libraries()) {
		tries = append(tries, slices.DeleteFunc([]string{e.OpenedFirst(consumer.Package), consumer.Path}, func(path string) bool { return path == "" }))
	}
	args := []string{"-B", "-c", loadScript}
	for _, try := range append(tries, []string{fallback}) {
		args = append(append(args, try...), "")
	}
	out, err := run.Cmd{Path: e.Python, Args: args, Env: environ, Timeout: 10 * time.Minute}.Output(ctx)
	if err != nil {
		return Loaded{}, fmt.Errorf("the interpreter failed while loading NCCL: %w", err)
	}
	_, answer, _ := strings.Cut(out.Stdout, "\nncclbuild-loaded ")
	var loaded Loaded
	if err := json.NewDecoder(strings.NewReader(answer)).Decode(&loaded); err != nil {
		return Loaded{}, fmt.Errorf("the interpreter gave no answer about NCCL: %w", err)
	}
	return loaded, nil
}
