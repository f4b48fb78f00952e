package builder

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/builder/internal/makeopt"
	"ncclbuild/builder/internal/resolve"
	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/artifact/store"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// task is a request that has been read: its text is parsed, and the files that it names are loaded.
type task struct {
	resolve.Request
	given   Request
	patches []source.Patch
	store   *store.Store // nil if there is none
	keys    signing.Keys
}

// read takes each setting from the request, or else from its lock, or else from the conventional variables. What the
// request sets itself must later agree with the lock.
func (b *Builder) read(ctx context.Context, r Request) (t task, err error) {
	if t, err = b.openShared(ctx, r); err != nil {
		return t, err
	}
	t.Offline, t.Force, t.NoGuess, t.ForOthers = r.Offline, r.Force, r.NoGuess, r.For != nil
	t.HasStore, t.ChecksSignatures = t.store != nil, t.keys.Checks()
	t.CUDA, t.CXX = b.namedToolchain(r, t.Lock)
	for _, step := range []func(*task) error{readOptions, b.readMakeOptions, readPatches, b.readRelease, b.readTargets} {
		if err := step(&t); err != nil {
			return t, err
		}
	}
	return t, nil
}

func readOptions(t *task) (err error) {
	fast, err := ParseSwitch(string(t.given.Fast))
	if err != nil {
		return err
	}
	if fast != Auto {
		t.Fast = new(fast == On)
	}
	t.Symbols = t.given.Symbols
	if t.Only, err = parseOnly(t.given.Only); err != nil || t.Lock == nil {
		return err
	}
	locked := t.Lock.Spec.Settings()
	t.Fast = cmp.Or(t.Fast, &locked.Fast)
	t.Symbols = t.Symbols || locked.Symbols
	t.Only, err = parseOnly(cmp.Or(t.Only, locked.Only))
	return err
}

// readMakeOptions reads those of a lock like typed ones, since a lock may come from anywhere.
func (b *Builder) readMakeOptions(t *task) (err error) {
	typed := t.given.Make
	if typed == "" && t.Lock != nil {
		typed = t.Lock.Spec.Lines().Get(artifact.Make)
	}
	t.Make, err = makeopt.Parse(typed)
	t.Symbols = t.Symbols || makeopt.Has(t.Make, "DEBUG")
	t.Ignored = makeopt.Ignored(b.machine.Env, t.Make)
	return err
}

var (
	onlyForm    = regexp.MustCompile(`^[\w *|()]{0,500}$`)
	spacedOutOr = regexp.MustCompile(` ?\| ?`)
)

// parseOnly brings a pattern of NCCL's functions into one form, since NCCL matches their names in any case.
func parseOnly(typed string) (string, error) {
	words := strings.Fields(strings.ToLower(text.Value(typed)))
	only := spacedOutOr.ReplaceAllString(strings.Join(words, " "), "|")
	if !onlyForm.MatchString(only) || strings.Count(only, "(") != strings.Count(only, ")") {
		return "", fault.Usage("-only=%.80q is not a pattern of NCCL's functions", typed).
			Fix(`use names, spaces, *, | and parentheses, as in -only="AllReduce Sum f32 * *|SendRecv"`)
	}
	return only, nil
}

func readPatches(t *task) error {
	for _, path := range t.given.Patches {
		patch, err := source.ReadPatch(path)
		if err != nil {
			return err
		}
		t.patches = append(t.patches, patch)
	}
	t.Patches = source.Digests(t.patches)
	t.PatchesDeviceCode = slices.ContainsFunc(t.patches, source.Patch.ChangesDeviceCode)
	return nil
}

func (b *Builder) readRelease(t *task) (err error) {
	if t.Origin, err = source.ParseOrigin(t.given.Source); err != nil {
		return err
	}
	switch {
	case t.given.Tag != "":
		t.WhyRelease = "as -tag asks"
		t.Release, err = b.machine.Catalog.Find(t.given.Tag)
		isClone := t.Origin.Own() && t.Origin.HasHistory()
		if isClone && !t.Release.Pinned() && t.Release.Commit == "" && (err != nil || !t.Force) {
			// The user vouches for a repository that they name, so any of its tags, branches and commits will do.
			t.Origin, err = t.Origin.At(cmp.Or(t.Release.Tag, text.Value(t.given.Tag)))
			t.Release = recipes.Release{}
			return err
		}
		if t.Force && !t.Origin.HasHistory() && !t.Release.Pinned() && t.Release.Tag != "" {
			t.Release.Commit = "" // files with no history cannot be checked against it
		}
		if err == nil && !t.Release.Pinned() && t.Release.Commit == "" && !t.Force {
			return fault.Usage("NCCL %s is not pinned, so its source cannot be verified", t.Release.Tag).
				Fix("give its full commit hash as -tag, or add -force; `ncclbuild releases` lists the pinned releases")
		}
	case t.Lock != nil:
		t.WhyRelease = asLocked
		if t.Lock.Release != "" {
			t.Release, err = b.machine.Catalog.Find(t.Lock.Release)
		}
		t.Release.Tree = t.Lock.Spec.Settings().Source
	case t.Origin.Own():
		t.WhyRelease = "the version found in -source"
	}
	return err
}

// ArchVariables are the conventional variables that name targets, in the order in which they count.
var ArchVariables = []string{"NVCC_GENCODE", "TORCH_CUDA_ARCH_LIST", "CUDAARCHS"}

// dialects says whose rules apply to the text of each variable.
var dialects = map[string]gencode.Dialect{"NVCC_GENCODE": gencode.Flags, "TORCH_CUDA_ARCH_LIST": gencode.Torch, "CUDAARCHS": gencode.CMake}

func (b *Builder) readTargets(t *task) (err error) {
	var named resolve.Named
	switch {
	case t.given.Arch != "":
		named = resolve.Named{Value: t.given.Arch, By: "-arch"}
	case t.Lock != nil:
		named = resolve.Named{Value: t.Lock.Spec.Settings().Targets.String(), By: resolve.ByLock}
	case !t.ForOthers:
		named = b.firstSet(ArchVariables)
	}
	if t.TargetsBy = named.By; named.By == "" {
		return nil
	}
	if t.Targets, err = gencode.Parse(named.Value, dialects[named.By]); err != nil {
		return fmt.Errorf("%s: %w", named.By, err)
	}
	return nil
}

func (b *Builder) namedToolchain(r Request, lock *resolve.Lock) (cuda, cxx resolve.Named) {
	if lock != nil {
		cuda = resolve.Named{Value: lock.Spec.Settings().Toolchain.CUDA.Series().String(), By: resolve.ByLock}
	} else {
		cuda, cxx = b.firstSet(toolchain.CUDAVariables), b.firstSet(toolchain.CXXVariables)
	}
	if r.CUDA != "" {
		cuda = resolve.Named{Value: r.CUDA, By: "-cuda"}
	}
	if r.CXX != "" {
		cxx = resolve.Named{Value: r.CXX, By: "-cxx"}
	}
	return cuda, cxx
}

// firstSet returns the first of the variables that holds more than spaces and quotes.
func (b *Builder) firstSet(variables []string) resolve.Named {
	for _, name := range variables {
		if value := b.machine.Env.Get(name); text.Value(value) != "" {
			return resolve.Named{Value: value, By: name}
		}
	}
	return resolve.Named{}
}
