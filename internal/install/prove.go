package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// prove has whoever will use NCCL load it, and returns the file if it is the one just installed.
func (in Installer) prove(ctx context.Context, version dotted.Version) (string, error) {
	switch {
	case in.consumer != nil:
		return in.proveSystem(ctx, version)
	case in.Env != nil:
		return in.proveInPython(ctx, version)
	}
	return "", ctx.Err()
}

func (in Installer) proveInPython(ctx context.Context, version dotted.Version) (string, error) {
	doctor := "`" + in.command("doctor") + "` shows which copy is loaded and why"
	loaded, err := in.Env.Load(ctx, in.Environ, in.LibraryPath())
	if err != nil {
		return "", err
	}
	for _, problem := range loaded.Errors {
		// An environment may be broken in ways that no NCCL can mend.
		if _, cause, _ := strings.Cut(problem, ": "); aboutNCCL(cause) && !in.Force {
			return "", fault.Failed("loading fails with the new NCCL: %s", problem).Fix("%s", doctor)
		}
		fmt.Fprintf(in.Notes, "warning: %s\n", problem)
	}
	ours := files.Real(in.LibraryPath())
	if i := slices.IndexFunc(loaded.Paths, func(path string) bool { return path != ours }); i >= 0 {
		return "", fault.Failed("%s loads %s, not %s", loaded.Through, loaded.Paths[i], ours).Fix("take that copy out of LD_PRELOAD or LD_LIBRARY_PATH; %s", doctor)
	}
	if want := artifact.VersionCode(version); loaded.Version != want {
		return "", fault.Failed("ncclGetVersion gives %d in the interpreter, not %d", loaded.Version, want).Fix("%s", doctor)
	}
	return ours, nil
}

func aboutNCCL(message string) bool {
	return strings.Contains(message, "symbol: nccl") || strings.Contains(message, artifact.LinkName)
}
