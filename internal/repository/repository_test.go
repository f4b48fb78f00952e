package repository

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"testing"

	"aead.dev/minisign"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository/store"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

func TestMain(m *testing.M) { kit.Main(m) }

// site has an artifact, a store that is still empty, and two key pairs.
type site struct {
	*kit.Shell
	artifact artifact.Artifact
}

func newSite(t *testing.T) site {
	s := kit.NewShell(t)
	for _, name := range []string{"ours", "theirs"} {
		public, private, err := minisign.GenerateKey(rand.Reader)
		kit.Check(t, err)
		s.Write(name+".pub", string(kit.Must(public.MarshalText())(t)))
		s.Write(name+".key", string(kit.Must(private.MarshalText())(t)))
	}
	kit.Check(t, os.Mkdir(s.Path("store"), 0o755))
	return site{s, s.Artifact("2.29.7", 70)}
}

// open returns the repository of the machine that has a name. Sign and trust name key pairs, and may be empty.
func (s site) open(machine, sign, trust string, passOver bool) (*Repository, error) {
	client, _ := NewClient(toolchain.Machine{Home: cache.Dir(s.Path(machine))}, progress.NewNotes(io.Discard))
	s.T.Cleanup(client.Close)
	o := Options{Store: s.Path("store"), PassOver: passOver}
	if sign != "" {
		o.Sign = s.Path(sign + ".key")
	}
	if trust != "" {
		o.Trust = []string{s.Path(trust + ".pub")}
	}
	return client.Open(s.T.Context(), o)
}

func (s site) publish(sign string) {
	kit.Check(s.T, kit.Must(s.open("builder", sign, "", false))(s.T).Publish(s.T.Context(), s.artifact, "", Terms{Required: true}))
}

func outcome(found bool, err error) string {
	switch {
	case err != nil:
		return "refused"
	case found:
		return "found"
	}
	return "absent"
}

func TestWhatIsTakenFromAStore(t *testing.T) {
	for _, c := range []struct {
		signedBy, sign, trust string
		passOver, unwanted    bool
		want                  string
	}{
		{want: "found"},
		{signedBy: "theirs", want: "found"},
		{signedBy: "ours", trust: "ours", want: "found"},
		{signedBy: "ours", sign: "ours", want: "found"},
		{trust: "ours", want: "refused"},
		{signedBy: "theirs", trust: "ours", want: "refused"},
		{signedBy: "theirs", trust: "ours", passOver: true, want: "absent"},
		{signedBy: "theirs", sign: "ours", want: "absent"},
		{signedBy: "ours", trust: "ours", unwanted: true, want: "refused"},
	} {
		s := newSite(t)
		s.publish(c.signedBy)
		r, q := kit.Must(s.open("node", c.sign, c.trust, c.passOver))(t), Query{Key: s.artifact.Key}
		if c.unwanted {
			q.Accept = func(artifact.Manifest) error { return errors.New("the lock has other hashes") }
		}
		_, found, err := r.Find(t.Context(), q)
		if got := outcome(found, err); got != c.want || files.Exists(r.cachePath(q.Key)) != found {
			t.Errorf("%+v: %s, %v", c, got, err)
		}
	}
}

func TestTheCacheServesOnlyWhatThePresentKeysAccept(t *testing.T) {
	for _, c := range []struct {
		trustedThen, trustedNow, want string
	}{{"", "", "found"}, {"", "ours", "absent"}, {"ours", "ours", "found"}, {"ours", "theirs", "absent"}, {"ours", "", "found"}} {
		s := newSite(t)
		s.publish("ours")
		_, _, err := kit.Must(s.open("node", "", c.trustedThen, false))(t).Find(t.Context(), Query{Key: s.artifact.Key})
		_, found, later := kit.Must(s.open("node", "", c.trustedNow, false))(t).FindCached(t.Context(), s.artifact.Key)
		if got := outcome(found, cmp.Or(err, later)); got != c.want {
			t.Errorf("%+v: %s, %v", c, got, cmp.Or(err, later))
		}
	}
}

func TestWhatIsPublished(t *testing.T) {
	for _, c := range []struct {
		sign, trust     string
		terms           Terms
		fewKernels      bool
		storeIsMissing  bool
		wasTaken        bool
		fails, isStored bool
	}{
		{isStored: true},
		{wasTaken: true},
		{wasTaken: true, terms: Terms{Required: true}, isStored: true},
		{storeIsMissing: true},
		{storeIsMissing: true, terms: Terms{Required: true}, isStored: true},
		{trust: "ours"},
		{trust: "ours", terms: Terms{Required: true}, fails: true},
		{trust: "ours", terms: Terms{Required: true, SignedLater: true}, isStored: true},
		{trust: "theirs", sign: "ours", terms: Terms{Required: true}, isStored: true},
		{fewKernels: true, terms: Terms{Required: true}, fails: true},
		{fewKernels: true, terms: Terms{Required: true, Partial: true}, isStored: true},
	} {
		s := newSite(t)
		if c.fewKernels {
			s.artifact = s.Artifact("2.29.7", 70, "only sendrecv")
		}
		if c.storeIsMissing {
			kit.Check(t, os.Remove(s.Path("store")))
		}
		r := kit.Must(s.open("builder", c.sign, c.trust, false))(t)
		if !c.wasTaken {
			r.machine.Home.Remember(string(builtHere), warrantQuestion(s.artifact.Dir)...)
		}
		err := r.Publish(t.Context(), s.artifact, "", c.terms)
		if isStored := files.Exists(s.Path("store/" + string(store.ArtifactName(s.artifact.Key)))); (err != nil) != c.fails || isStored != c.isStored {
			t.Errorf("%+v: stored: %t, %v", c, isStored, err)
		}
	}
}

func TestAToolchainThatCameUncheckedStopsAnyoneWhoChecks(t *testing.T) {
	s := newSite(t)
	s.Write("node/toolchains/cuda/"+store.TakenFile, "")
	kit.Must(s.open("node", "", "", false))(t)
	if _, err := s.open("node", "", "ours", false); err == nil {
		t.Error("the cache was opened")
	}
	if w := warrantFor(Making{Toolchain: toolchain.Toolchain{Toolkit: toolchain.Toolkit{Root: s.Path("node/toolchains/cuda"), Provided: true}}}); w != builtUnchecked {
		t.Errorf("what it builds has the warrant %q", w)
	}
}
