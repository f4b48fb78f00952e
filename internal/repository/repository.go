// Package repository knows where an artifact is, and whether it may be trusted. It joins this machine's cache, a store that
// machines share, the keys that sign and check its entries, and the provenance that is kept beside each artifact.
//
// trust.go explains which checks are made, and in what order.
package repository

import (
	"context"
	"os"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/repository/signing"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// Client opens repositories on one machine. What it takes from the cache is safe from clean until Close.
type Client struct {
	Lease *cache.Lease

	machine  toolchain.Machine
	notes    progress.Notes
	password string   // of a secret key
	scratch  []string // folders to remove at Close
}

// NewClient returns a client, and the machine without the password of the secret key, which no program that is run may see.
func NewClient(machine toolchain.Machine, notes progress.Notes) (*Client, toolchain.Machine) {
	password := machine.Env.Get(signing.PasswordVariable)
	machine.Env = machine.Env.Without(signing.PasswordVariable)
	return &Client{Lease: &cache.Lease{Dir: machine.Home}, machine: machine, notes: notes, password: password}, machine
}

// Close releases what was used in the cache.
func (c *Client) Close() {
	for _, dir := range c.scratch {
		_ = os.RemoveAll(dir)
	}
	c.Lease.Close()
}

// Scratch returns an empty private folder that lasts until Close.
func (c *Client) Scratch(ctx context.Context) (string, error) {
	dir, err := c.Lease.Stage(ctx, cache.Work)
	if err == nil {
		c.scratch = append(c.scratch, dir)
	}
	return dir, err
}

// inScratch does some work in an empty private folder, and removes that.
func (c *Client) inScratch(ctx context.Context, work func(dir string) error) error {
	dir, err := c.Lease.Stage(ctx, cache.Work)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return work(dir)
}

// Options say which store and which keys a repository has. The zero value is the cache alone.
type Options struct {
	Store   string   // a folder, or the address of a registry
	Sign    string   // the path of a secret key
	Trust   []string // public keys, or the paths of their files
	Offline bool
	// PassOver treats an entry that no trusted key has signed as absent, in place of refusing it.
	PassOver bool
	// Locked is set if a lock names the artifact, so that the machine may be unable to build it.
	Locked bool
}

// Repository is the cache, with a store if there is one, under one set of keys.
type Repository struct {
	*Client
	store  *store.Store // nil if there is none
	keys   signing.Keys
	locked bool
	taken  files.Digest // the key of the latest artifact that came from the store, and so is known to be sound there
}

// Open reads the keys, and checks that the cache can be used under them. It does not yet reach the store.
func (c *Client) Open(ctx context.Context, o Options) (r *Repository, err error) {
	r = &Repository{Client: c, locked: o.Locked}
	if r.keys, err = c.readKeys(ctx, o.Sign, o.Trust); err != nil {
		return nil, err
	}
	if err := r.checkCachedToolchains(); err != nil || o.Store == "" {
		return r, err
	}
	if r.store, err = openStore(o.Store, o.Offline); err != nil {
		return nil, err
	}
	// Someone who can sign makes their own copy, and then signs the store's if it is the same.
	r.store.Keys, r.store.PassesOver = r.keys, o.PassOver || r.keys.Secret != nil
	return r, nil
}

func openStore(location string, offline bool) (*store.Store, error) {
	if offline && strings.Contains(location, "://") {
		return nil, store.ErrOffline
	}
	return store.Open(location)
}

// openExisting opens a store that is to be listed or cleaned.
func openExisting(location string, offline bool) (*store.Store, error) {
	shared, err := openStore(location, offline)
	if err == nil && !strings.Contains(location, "://") && !files.IsDir(location) {
		return nil, fault.Usage("-store names %s, but there is no folder there", location).Fix("correct the path, or mount the file system that holds the store")
	}
	return shared, err
}

// Store returns the store, or nil.
func (r *Repository) Store() *store.Store { return r.store }

// ErrNoStore is the error of work that needs a store, and has none.
var ErrNoStore error = fault.Usage("no store was given").Fix("add -store=FOLDER or -store=oci://HOST/REPOSITORY")

// MarkUsed records in a store, if it can, that a machine depends on an artifact.
func MarkUsed(location string, key files.Digest) {
	if shared, err := store.Open(location); err == nil && location != "" {
		shared.MarkUsed(store.ArtifactName(key))
	}
}
