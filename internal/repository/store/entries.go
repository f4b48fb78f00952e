package store

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/signing"
)

// Kind is a sort of thing in a store.
type Kind string

// The sorts of thing in a store.
const (
	Artifact  Kind = "artifact"
	Origin    Kind = "origin"
	Objects   Kind = "objects"
	Source    Kind = "source"
	Toolchain Kind = "toolchain"
)

var nameForm = regexp.MustCompile(`^((artifact|origin|source|objects-[0-9a-f]{12})-[0-9a-f]{64}|toolchain-[a-z]+-[0-9a-f]{12})$`)

// Kind returns what a name stands for, or "" if ncclbuild would not have made that name.
func (n Name) Kind() Kind {
	if !nameForm.MatchString(string(n)) {
		return ""
	}
	kind, _, _ := strings.Cut(string(n), "-")
	return Kind(kind)
}

// Key returns the key of the artifact that the name of an artifact, of its origin or of its objects is for.
func (n Name) Key() files.Digest { return files.Digest(n[strings.LastIndex(string(n), "-")+1:]) }

// Short cuts the name's hash to the length at which messages show a key.
func (n Name) Short() string {
	if key := n.Key(); key.Valid() {
		kind, _, _ := strings.Cut(string(n), "-")
		return kind + "-" + key.Short()
	}
	return string(n)
}

// Entry is a thing in a store.
type Entry struct {
	Name      Name
	Size      int64
	Published time.Time    // zero if it is not recorded
	Used      time.Time    // Published, if no later use is recorded
	Signers   []signing.ID // as the signatures claim, unchecked

	signatureTags []string
}

func (e *Entry) addSigner(id signing.ID) {
	if id != "" && !slices.Contains(e.Signers, id) {
		e.Signers = append(e.Signers, id)
	}
}

// List returns the entries that ncclbuild made.
func (s *Store) List(ctx context.Context) ([]Entry, error) {
	entries, err := s.list(ctx)
	return entries, s.explain("list", "the entries", err)
}

// Family returns the names of the objects of all builds of a family.
func (s *Store) Family(ctx context.Context, family files.Digest) (found []Name, err error) {
	names, err := s.names(ctx)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.HasPrefix(name, string(objectsPrefix(family))) && Name(name).Kind() == Objects {
			found = append(found, Name(name))
		}
	}
	return found, err
}

// Remove removes an entry that List returned.
func (s *Store) Remove(ctx context.Context, e Entry) error {
	return s.explain("remove", e.Name, s.remove(ctx, e))
}
