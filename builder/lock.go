package builder

import (
	"cmp"
	"context"
	"runtime"
	"strings"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// readLock fills in the request from its lock. What the request sets itself stays, and must then agree with the lock.
func (b *Builder) readLock(_ context.Context, p *Plan) error {
	if p.request.Lock == "" {
		return nil
	}
	lock, err := lockfile.Read(p.request.Lock)
	if err != nil {
		return err
	}
	in, r := lock.Inputs, &p.request
	if in.Get(artifact.Method) != method {
		return fault.Unable("the lock names build method %s, which this ncclbuild lacks", in.Get(artifact.Method)).Fix("use a newer ncclbuild")
	}
	if here := runtime.GOOS + "/" + runtime.GOARCH; in.Get(artifact.Platform) != here {
		return fault.Unable("the lock is for %s, and this machine is %s", in.Get(artifact.Platform), here).Fix("write a lock for each platform")
	}
	p.lock = &lock
	r.Arch, r.Only = cmp.Or(r.Arch, in.Get(artifact.Gencode)), cmp.Or(r.Only, in.Get(artifact.Only))
	r.Symbols = r.Symbols || in.Get(artifact.Symbols) == string(On)
	if r.Fast == "" || r.Fast == Auto {
		r.Fast = Switch(in.Get(artifact.Fast))
	}
	return nil
}

func (p *Plan) checkLock() error {
	if p.lock == nil || p.lock.Inputs.Key() == *p.Key {
		return nil
	}
	remedy := "install what the lock names, or write it again with `ncclbuild lock`"
	if p.lock.Inputs.Get(artifact.Patch) != p.inputs.Get(artifact.Patch) {
		remedy = "give the lock's patches with -patch, in their order"
	}
	return fault.Unable("this build (+) would differ from the lock %s (-):\n%s", p.request.Lock, strings.Join(p.lock.Inputs.Diff(p.inputs), "\n")).Fix("%s", remedy)
}

// Lock writes the lock file for a request, after providing its toolchain if need be. It holds the artifact's hashes if
// that has been built. The request's own Lock is ignored.
func (b *Builder) Lock(ctx context.Context, request Request, path string) (*Plan, error) {
	request.Lock = ""
	p, err := b.readRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := b.resolve(ctx, p); err != nil {
		return nil, err
	}
	// A lock that names a release whose source cannot be had would be of no use.
	if !p.fixed {
		if err := b.getSource(ctx, p); err != nil {
			return nil, err
		}
	}
	lock := lockfile.File{Release: cmp.Or(p.release.Tag, p.asked.Commit, p.asked.Tag), Inputs: p.inputs, Packages: p.chain.Toolkit.Packages()}
	built, found, err := b.find(ctx, *p.Key, p.store, nil)
	if err != nil {
		return nil, err
	}
	if found {
		lock.Record(built.Manifest)
	} else if old, err := lockfile.Read(path); err == nil && old.Inputs.Key() == *p.Key {
		lock.Library, lock.Files = old.Library, old.Files
	}
	return p, files.Write(path, lock.Bytes())
}

// settleLock checks an artifact against the lock's hashes, or adds them to a lock that has none yet.
func (b *Builder) settleLock(p *Plan, a artifact.Artifact) error {
	if p.lock == nil {
		return nil
	}
	if err := p.lock.Check(a.Manifest); err != nil || p.lock.Files != "" || !a.Reproducible {
		return err
	}
	p.lock.Record(a.Manifest)
	if err := files.Write(files.Real(p.request.Lock), p.lock.Bytes()); err != nil {
		b.say("could not add the artifact's hashes to the lock: %v", err)
	} else {
		b.say("added the artifact's hashes to %s", p.request.Lock)
	}
	return nil
}
