package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/system/cache"
)

// provider is one way to download a toolchain into the cache.
type provider interface {
	// name says where the files come from.
	name() string
	// toolkits lists the CUDA toolkits that it has for a machine, the preferred one first.
	toolkits(m Machine) []Download
	// obstacle says why a machine cannot have a download, or returns nil.
	obstacle(m Machine, d Download) error
	// fetch makes the folder prefix, which does not exist yet.
	fetch(ctx context.Context, m Machine, d Download, prefix string, notes io.Writer) error
}

// providers are tried in this order.
var providers = []provider{condaForge{}}

// Download is a toolkit or a program that can be downloaded into the cache.
type Download struct {
	provider   provider
	name, what string
	cuda       Version  // of a toolkit
	specs      []string // conda's
}

// Order is the earlier name of Download.
type Order = Download

// Name returns the name of the download's folder in the cache.
func (d Download) Name() string { return d.name }

// From names the place that it is downloaded from.
func (d Download) From() string { return d.provider.name() }

// CUDA returns the version of a toolkit.
func (d Download) CUDA() Version { return d.cuda }

func (d Download) String() string { return d.what }

// Offer is a download as a machine sees it.
type Offer struct {
	Download
	Obstacle error // why the machine cannot have it, if so
}

// Offer says whether the machine can have a download.
func (m Machine) Offer(d Download) Offer { return Offer{d, d.provider.obstacle(m, d)} }

// ToolkitOffers lists the toolkits that the providers have and the cache does not, the preferred one first.
func (m Machine) ToolkitOffers() (offers []Offer) {
	for _, p := range providers {
		for _, d := range p.toolkits(m) {
			if _, there := m.Provided(d); !there {
				offers = append(offers, m.Offer(d))
			}
		}
	}
	return offers
}

// readyFile marks a prefix as complete. Conda writes a prefix's path into it, so it cannot be published by rename.
const readyFile = ".ncclbuild-ready"

// Provided returns the prefix of a download, and whether it is there already.
func (m Machine) Provided(d Download) (string, bool) {
	prefix := m.Home.Path(cache.Toolchains, d.name)
	return prefix, files.Exists(filepath.Join(prefix, readyFile))
}

// Provide gets a download into the cache, after saying so on notes, and returns its prefix.
func (m Machine) Provide(ctx context.Context, d Download, notes io.Writer) (string, error) {
	if d.provider == nil {
		return "", errors.New("the download is empty")
	}
	lock, err := files.WaitLock(ctx, m.Home.LockPath(cache.Toolchains, d.name), files.Exclusive, func() {
		fmt.Fprintln(notes, "waiting for another command that is installing", d.name)
	})
	if err != nil {
		return "", err
	}
	defer lock.Remove()
	prefix, ready := m.Provided(d)
	if ready {
		return prefix, nil
	}
	if _, err := m.Home.Make(cache.Toolchains); err != nil {
		return "", err
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	if err := d.provider.fetch(ctx, m, d, prefix, notes); err != nil {
		_ = os.RemoveAll(prefix)
		return "", err
	}
	return prefix, os.WriteFile(filepath.Join(prefix, readyFile), nil, 0o644)
}
