package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
)

// provider is one way to download a toolchain into the cache.
type provider interface {
	// name stands for the provider in locks and in messages.
	name() string
	// toolkits lists the CUDA toolkits that it has, the preferred one first.
	toolkits(recipes.Catalog) []Download
	// exact returns the download of just those files.
	exact(list []recipes.File) Download
	// obstacle says why a host cannot have a download, or returns nil.
	obstacle(h host, d Download) error
	// fetch fills the folder prefix.
	fetch(ctx context.Context, m Machine, d Download, prefix string, notes io.Writer) error
	// receipt lists the files from which it filled a prefix, or nothing if the prefix is not its work.
	receipt(prefix string) []recipes.File
	// needed lists files that such a prefix must have, for one that has no list of its own.
	needed(prefix string) []string
}

// providers are tried in this order.
var providers = []provider{condaForge{}, nvidia{}}

// host is what decides which downloads a machine can have.
type host struct {
	installer string
	glibc     Version
	mirror    mirror
	noToolkit error // why it can use no toolkit that a provider has, if so
}

func (m Machine) host() host { return host{m.Installer(), m.Glibc(), m.mirror(), m.needsJetPack()} }

// Download is a toolkit, a compiler or a program that can be downloaded into the cache.
type Download struct {
	provider    provider
	name, what  string
	cuda        Version // of a toolkit
	hasCompiler bool
	glibc       Version        // the oldest on which it, and what it builds, can run
	files       []recipes.File // if they are known beforehand
	specs       []string       // what conda is to solve if there are no files, or if they are gone
}

// Name returns the name of the download's folder in the cache.
func (d Download) Name() string { return d.name }

// Exact returns the download of just the files that this one is pinned to, whose name a store knows it by. It has no name if there
// are no pins.
func (d Download) Exact() Download {
	if len(d.files) == 0 {
		return Download{}
	}
	return d.provider.exact(d.files)
}

// From names the provider.
func (d Download) From() string { return d.provider.name() }

// CUDA returns the version of a toolkit. It is unknown for any other download.
func (d Download) CUDA() Version { return d.cuda }

// HasCompiler reports whether a host compiler comes with it.
func (d Download) HasCompiler() bool { return d.hasCompiler }

// Size returns the number of bytes to download, or zero if that is not known.
func (d Download) Size() (total int64) {
	for _, f := range d.files {
		total += f.Size
	}
	return total
}

func (d Download) String() string { return d.what }

// cudaLicence is said before any part of CUDA is downloaded.
const cudaLicence = "CUDA comes under NVIDIA's End User License Agreement, https://docs.nvidia.com/cuda/eula/"

// oldestGlibc is what conda-forge's programs and NVIDIA's need at the least.
var oldestGlibc = dotted.Find("2.17")

// Offer is a download as a machine sees it.
type Offer struct {
	Download
	Obstacle  error // why the machine cannot have it, if so
	CannotRun bool  // the obstacle is the machine itself, so that no other way to get it would help
	IsLocal   bool  // it comes from a folder, and so needs no network
}

// Offer says whether the machine can have a download.
func (m Machine) Offer(d Download) Offer { return m.host().offer(d) }

func (h host) offer(d Download) Offer {
	if h.glibc.Known() && h.glibc.Less(d.glibc) {
		return Offer{Download: d, CannotRun: true, Obstacle: fault.Unable("it needs glibc %s, and this machine is too old: it has glibc %s", d.glibc, h.glibc).
			Fix("build on a machine or in a container with glibc %s or later", d.glibc)}
	}
	if h.noToolkit != nil && d.cuda.Known() {
		return Offer{Download: d, CannotRun: true, Obstacle: h.noToolkit}
	}
	return Offer{Download: d, Obstacle: d.provider.obstacle(h, d), IsLocal: d.provider == nvidia{} && !h.mirror.isURL()}
}

// ToolkitOffers lists the toolkits that the providers have and the cache does not, the preferred one first.
func (m Machine) ToolkitOffers() (offers []Offer) {
	h := m.host()
	for _, p := range providers {
		for _, d := range p.toolkits(m.Catalog) {
			if _, there := m.Provided(d); !there {
				offers = append(offers, h.offer(d))
			}
		}
	}
	return offers
}

// Provided returns the prefix of a download, and whether it is there already.
func (m Machine) Provided(d Download) (string, bool) {
	prefix := m.Home.Path(cache.Toolchains, d.name)
	return prefix, files.Exists(filepath.Join(prefix, cache.ReadyFile))
}

// downloaded lists the complete prefixes in the cache.
func (m Machine) downloaded() (prefixes []string) {
	for _, ready := range files.Glob(m.Home.Path(cache.Toolchains), "*/"+cache.ReadyFile) {
		prefixes = append(prefixes, filepath.Dir(ready))
	}
	return prefixes
}

// prefixOf returns the prefix in the cache that holds a path, or "".
func (m Machine) prefixOf(path string) string {
	below, isInCache := strings.CutPrefix(files.Real(path), files.Real(m.Home.Path(cache.Toolchains))+"/")
	if !isInCache {
		return ""
	}
	name, _, _ := strings.Cut(below, "/")
	return m.Home.Path(cache.Toolchains, name)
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
	if obstacle := m.Offer(d).Obstacle; obstacle != nil {
		return "", fmt.Errorf("%s cannot be downloaded: %w", d.name, obstacle)
	}
	claim, err := m.Home.ClaimToolchain(d.name)
	if err != nil {
		return "", err
	}
	notes = secret.NewWriter(notes)
	fmt.Fprintf(notes, "installing %s from %s into %s\n", d, d.From(), prefix)
	if err := d.provider.fetch(ctx, m, d, prefix, notes); err != nil {
		claim.Abandon()
		return "", err
	}
	return prefix, claim.Finish()
}
