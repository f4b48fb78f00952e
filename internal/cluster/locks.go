package cluster

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/library"
)

// A run may be given the locks of builds that were tried before, and it leaves those of what it has installed.

// qualified is a lock that the user has named.
type qualified struct {
	path    string
	file    lockfile.File
	library library.Library
}

func (c *Cluster) readLocks() (locks []qualified, err error) {
	for _, path := range c.Locks {
		q := qualified{path: path}
		if q.file, q.library, err = c.Builder.ReadLock(path); err != nil {
			return nil, err
		}
		if locks = append(locks, q); q.library.Recipe != locks[0].library.Recipe {
			return nil, fault.Usage("the locks %s and %s differ in their source, their patches or their make options", locks[0].path, path).
				Fix("all ranks of a job must use one release, so run cluster once for each of them")
		}
		if q.library.Partial && !c.Request.Partial && !c.Status {
			return nil, artifact.RefusePartial("install")
		}
	}
	return locks, nil
}

// chooseLock gives a kind the first of the locks whose library serves it.
func (c *Cluster) chooseLock(k *kind) error {
	q := c.locks[max(slices.IndexFunc(c.locks, func(q qualified) bool { return c.judge(k, q.library).Serves() }), 0)]
	k.lock, k.plan = q.path, &builder.Plan{Key: &q.library.Key, Tag: cmp.Or(q.file.Release, "of the lock"), Gencode: q.library.Code}
	if verdict := c.judge(k, q.library); !verdict.Serves() && !c.Request.Force {
		return fault.Unable("no lock suits it, and that of %s does not because %s", q.path, verdict.Why()).
			Fix("add a lock for those GPUs to -lock, or leave out -lock to have one made")
	}
	return nil
}

// leaveLocks writes the lock of each build that a node now has into the current folder, so that a new node can match.
func (c *Cluster) leaveLocks(ctx context.Context, builds []*Build) {
	for _, b := range builds {
		if b.Lock != "" || len(healthy(b.nodes)) == 0 {
			continue
		}
		if err := c.leaveLock(ctx, b); err != nil && ctx.Err() == nil {
			fmt.Fprintf(c.Notes, "warning: cannot leave the lock of the build for %s: %v\n", b.Targets, err)
		}
	}
}

func (c *Cluster) leaveLock(ctx context.Context, b *Build) error {
	lock, err := lockfile.Read(b.locked.Lock)
	if err == nil && lock.Files == "" { // a node has built it, and fetching it adds its hashes
		r := c.Request
		_, err = c.Builder.Build(ctx, builder.Request{Lock: b.locked.Lock, Store: r.Store, Trust: c.Repository.AcceptedKeys(), Offline: r.Offline, Partial: true, NoBuild: true})
		if err == nil {
			lock, err = lockfile.Read(b.locked.Lock)
		}
	}
	path, _ := filepath.Abs("ncclbuild-" + b.Key.Short() + ".lock")
	if err = cmp.Or(err, lockfile.CheckPlace(path)); err == nil {
		err = lock.Write(path)
	}
	if err == nil {
		b.Lock = path
	}
	return err
}
