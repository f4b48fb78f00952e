package real

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository"
	"ncclbuild/internal/repository/signing"
	"ncclbuild/internal/repository/store"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// keyPair is a key that the minisign program made, with no password.
type keyPair struct{ secret, public, sign, trust string }

func newKey(s *kit.Shell, name string) keyPair {
	k := keyPair{secret: s.Path(name + ".key"), public: s.Path(name + ".pub")}
	s.Exec(kit.Program(s.T, "minisign"), "-G", "-W", "-s", k.secret, "-p", k.public).Want(0)
	k.sign, k.trust = "-sign="+k.secret, "-trust="+k.public
	return k
}

func (k keyPair) id(t *testing.T) string {
	return string(kit.Must(signing.ReadPublic(k.public))(t)[0].ID())
}

func lastLine(t *testing.T, path string) string {
	return text.LastLine(string(kit.Must(os.ReadFile(path))(t)))
}

func TestOnlyWhatATrustedKeySignedIsInstalled(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	ours, theirs := newKey(s, "ours"), newKey(s, "theirs")
	source := "-source=" + mini(s, "new")
	s.Run("lock", source).Want(0)
	lock, v := "-lock="+s.Path("ncclbuild.lock"), s.Venv("venv", false)
	before := kit.Snap(t, v.Dir)
	publish := func(name string, more ...string) (option, blob string) {
		option = "-store=" + s.Path(name)
		s.Run(append([]string{"build", source, option}, more...)...).Want(0)
		return option, files.Glob(s.Path(name), "artifact-*/*.zst")[0]
	}
	refused := func(node *kit.Shell, store, why string) {
		t.Helper()
		node.Run("install", lock, store, ours.trust, v.Option()).Want(1, "refusing artifact-", why)
		before.Unchanged(t)
	}

	unsigned, _ := publish("unsigned")
	refused(bareNode(t), unsigned, "no trusted key has signed it")
	foreign, _ := publish("foreign", theirs.sign)
	refused(bareNode(t), foreign, "signed by another key, "+theirs.id(t))

	t.Log("a changed byte, with the name corrected so that only the signature can show it")
	changed, blob := publish("changed", ours.sign)
	flipByte(t, blob, 1000)
	kit.Check(t, os.Rename(blob, filepath.Join(filepath.Dir(blob), string(kit.Must(files.Hash(blob))(t))+".v1.tar.zst")))
	refused(bareNode(t), changed, "has changed since the key")

	t.Log("another signed entry, copied under this artifact's name")
	copied, blob := publish("copied", ours.sign)
	s.Exec("sh", "-c", `rm -r "$1" && cp -r copied/origin-* "$1"`, "sh", filepath.Dir(blob)).Want(0)
	refused(bareNode(t), copied, "signed under another name")

	t.Log("what an earlier command took with no check does not pass because it is in the cache")
	careless := bareNode(t)
	careless.Run("build", lock, unsigned).Want(0, "from the store")
	refused(careless, unsigned, "no trusted key has signed it")

	good, blob := publish("good", ours.sign)
	s.Exec("minisign", "-Vm", blob, "-p", ours.public).Want(0, "ncclbuild 1 "+filepath.Base(filepath.Dir(blob)))
	careless.Run("install", lock, good, "-trust="+lastLine(t, ours.public), v.Option()).Want(0, "signed by the trusted key "+ours.id(t), "installed NCCL")
	careless.Run("install", lock, ours.trust, v.Option()).Want(0, "nothing changed")
	careless.Run("list").Want(0, ours.id(t))

	t.Log("a second key signs an entry that has the same files as its own build")
	const saysSigned = "signed artifact-"
	s.Run("build", source, foreign, ours.sign).Want(0, saysSigned)
	signed := kit.Snap(t, s.Path("foreign"))
	s.Run("build", source, foreign, ours.sign).Want(0).Without(saysSigned)
	signed.Unchanged(t)
	for _, key := range []keyPair{ours, theirs} {
		bareNode(t).Run("build", lock, foreign, key.trust).Want(0, "signed by the trusted key "+key.id(t))
	}
	listing := kit.JSON[repository.Listing](s.Run("list", foreign, "-json").Want(0))
	if len(listing.Artifacts) != 1 || len(listing.Artifacts[0].Signers) != 2 {
		t.Errorf("the store is listed as %+v", listing)
	}
}

func TestCISigningNeverVouchesForAStoresFiles(t *testing.T) {
	t.Parallel()
	s, source := ownCacheK80(t)
	key := newKey(s, "ours")
	a := kit.Must(artifact.Open(build(s, source).Dir))(t)
	s.Write(a.Dir+"/include/extra.h", "// planted\n")
	kit.Must(artifact.Seal(a.Dir, a.Manifest))(t)
	s.Run("build", source, "-store=store").Want(0, "published")

	s.Run("build", source, "-store=store", key.sign).Want(1, "not using the cache's copy", "not taking artifact-", "different files under that name")
	if signatures := files.Glob(s.Path("store"), "artifact-*/*.minisig"); len(signatures) > 0 || files.Exists(a.Dir+"/include/extra.h") {
		t.Errorf("the planted files were believed: %v", signatures)
	}

	t.Log("having built an artifact once does not vouch for the provenance that a store gives for it later")
	s.Run("build", source, "-store=second").Want(0, "published")
	kit.Check(t, os.RemoveAll(a.Dir))
	s.Run("build", source, "-store=second").Want(0, "from the store")
	s.Run("build", source, "-store=third", key.sign).Want(0, "not using the cache's copy")
}

func TestAToolchainFromAStoreIsRunOnlyIfSigned(t *testing.T) {
	t.Parallel()
	s := shell(t)
	key := newKey(s, "ours")
	lock := lockfile.File{
		Release: "v2.21.5-1",
		Spec:    s.Artifact("2.21.5", 70, "cxx gcc 13.4.0").Spec,
		Toolkit: receipt.Receipt{Provider: "conda-forge", Files: []recipes.File{{Name: "cuda-version=12.6=h7480c83_3"}}},
	}
	kit.Check(t, lock.Write(s.Path("ncclbuild.lock")))
	ran := s.Path("nvcc ran")
	s.Write("prefix/bin/nvcc", "#!/bin/sh\n: >'"+ran+"'\n")
	s.Write("prefix/.ncclbuild-ready", "")
	s.Write("prefix/.ncclbuild-from-store", lastLine(t, key.public)) // a store's own claim counts for nothing
	shared := kit.Must(store.Open(s.Path("store")))(t)
	name := store.ToolchainName(kit.Must(toolchain.DownloadOf(lock.Toolkit))(t).Name())
	kit.Must(shared.Put(t.Context(), name, s.Path("prefix"), s.Dir))(t)
	try := func(wantRun bool, says string, more ...string) {
		t.Helper()
		_ = os.Remove(ran)
		result := s.Run(append([]string{"export", "-lock=ncclbuild.lock", "-store=store", "-offline"}, more...)...)
		if files.Exists(ran) != wantRun || !strings.Contains(result.Stderr, says) {
			t.Errorf("nvcc ran: %t\n%s", files.Exists(ran), result.Stderr)
		}
	}
	try(false, "refusing toolchain-", key.trust)
	try(true, "took the toolchain")
	try(false, "came from a store, and its signature was not checked", key.trust)

	kit.Check(t, os.RemoveAll(s.Home))
	shared.Keys.Secret = kit.Must(signing.ReadSecret(key.secret, nil))(t)
	kit.Must(shared.Put(t.Context(), name, s.Path("prefix"), s.Dir))(t)
	try(true, "took the toolchain", key.trust)
	try(true, "", key.trust)

	shared.Keys.Secret = kit.Must(signing.ReadSecret(newKey(s, "next").secret, nil))(t)
	if change := kit.Must(shared.Put(t.Context(), name, files.Glob(s.Home, "toolchains/*")[0], s.Dir))(t); change != store.Signed {
		t.Errorf("a second key did not sign the toolchain that came from the store: %q", change)
	}
}

func TestCIKeysAsPeopleGiveThem(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	source, key := "-source="+mini(s, "new"), newKey(s, "plain")
	secret := lastLine(t, key.secret)
	for _, wrong := range [][]string{
		{"-sign=" + secret}, {"-trust=" + secret}, {secret}, {"-trust=" + key.secret}, {"-sign=" + key.public}, {"-trust=no.pub"}, {"-trust="}, {"-trust=,"},
		{"-trust=" + s.Write("empty.pub", "")}, {"-sign=" + s.Write("cut.key", secret[:100])},
	} {
		s.Run(append([]string{"build", source, "-store=store"}, wrong...)...).Want(2).Without(secret[60:100])
	}
	windows := func(path string) string {
		return s.Write(path+".txt", "\ufeff"+strings.ReplaceAll(string(kit.Must(os.ReadFile(path))(t)), "\n", " \r\n"))
	}
	s.Run("build", source, "-store=store", "-sign="+windows(key.secret), "-trust="+windows(key.public)).Want(0, "using the signing key "+key.id(t))

	s.Exec("sh", "-c", "printf 'open sesame\nopen sesame\n' | minisign -G -s locked.key -p locked.pub").Want(0)
	sign := []string{"build", source, "-store=store", "-sign=locked.key"}
	s.Run(sign...).Want(2, "has a password", signing.PasswordVariable)
	s.With(signing.PasswordVariable+"=open sesame").Run(sign...).Want(0, "signed artifact-").Without("sesame")
}

func TestSignedExports(t *testing.T) {
	t.Parallel()
	s := k80Shell(t)
	source, ours, theirs := "-source="+mini(s, "new"), newKey(s, "ours"), newKey(s, "theirs")
	for _, deb := range strings.Fields(s.Run("export", source, "-format=deb", "-out=debs", ours.sign).Want(0).Stdout) {
		s.Exec("minisign", "-Vm", deb, "-p", ours.public).Want(0)
	}
	s.Write("mine.tar.minisig", "my own file\n")
	s.Run("export", source, "-out=mine.tar", ours.sign).Want(2, "is not a signature")
	s.Run("export", source, "-out=good.tar", ours.sign).Want(0)
	s.Exec("sh", "-ec", "cp good.tar bare.tar; cp good.tar changed.tar; cp good.tar.minisig changed.tar.minisig; mkdir folder; tar xf good.tar -C folder").Want(0)
	flipByte(t, s.Path("changed.tar"), 1000)

	v := s.Venv("venv", false)
	before := kit.Snap(t, v.Dir)
	for from, why := range map[string]string{"bare.tar": "there is no bare.tar.minisig", "changed.tar": "has changed since", "folder": "is not a file"} {
		s.Run("install", v.Option(), "-from="+from, ours.trust, "-force").Want(1, why)
	}
	s.Run("install", v.Option(), "-from=good.tar", theirs.trust).Want(1, "signed by another key")
	before.Unchanged(t)
	s.Run("install", v.Option(), "-from=good.tar", theirs.trust+","+ours.public).Want(0, "installed NCCL")

	t.Log("the minisign program can sign a library from anywhere")
	library := s.NCCL(s.Path("other/libnccl.so.2"), "2.21.5", kit.GPUCode(37))
	s.Run("selftest", "-path="+library, ours.trust).Want(1, "no trusted key")
	s.Exec("minisign", "-Sm", library, "-s", ours.secret).Want(0)
	bareNode(t).Run("selftest", "-path="+library, ours.trust, "-force").Want(3, "-trust has not checked")
	s.GPUs().Run("install", "-prefix=p", "-from="+library, ours.trust).Want(0, "installed NCCL")
}

func TestSlowAClusterSignsOnTheSubmittingHost(t *testing.T) {
	t.Parallel()
	s := slurm(t, shell(t), kit.K80, kit.K80)
	debianCUDA(t)
	key := newKey(s, "ours")
	s.Write("bin/srun", "#!/bin/sh\n{ echo \"$@\"; env; } >>"+s.Path("jobs")+"\nNCCLBUILD_HOME="+s.Path("nodes")+" exec /usr/bin/srun \"$@\"\n")
	source, withKey := "-source="+mini(s, "old"), mini(s, "old")
	s.Exec("cp", key.secret, withKey).Want(0)
	options := []string{"-partition=gpu", "-prefix=" + s.Path("prefix/%n"), "-store=store", "-cuda=11.8", source}
	s.Run(append([]string{"cluster", key.trust}, options...)...).Want(2, "add -sign")

	s.Run(append([]string{"cluster", key.sign}, append(options, "-source="+withKey)...)...).Want(2, "holds a secret key")
	if published := files.Glob(s.Path("store"), "*"); len(published) > 0 {
		t.Errorf("%v was published", published)
	}

	t.Log("the store has the artifact unsigned, as after an interrupted run")
	s.Run("lock", "-arch=37", "-cuda=11.8", source).Want(0)
	s.With("NCCLBUILD_HOME="+s.Path("other")).Run("build", "-lock=ncclbuild.lock", source, "-store=store").Want(0, "published")
	signer := s.With("NCCLBUILD_SIGN="+key.secret, signing.PasswordVariable+"=sesame")
	wantCluster(signer, 0, 1, "installed", options...)
	wantCluster(signer, 0, 0, "unchanged", options...)
	if len(files.Glob(s.Path("store"), "objects-*")) != 1 {
		t.Error("the store lacks the objects")
	}
	for _, blob := range files.Glob(s.Path("store"), "*/*.zst") {
		s.Exec("minisign", "-Vm", blob, "-x", files.Glob(filepath.Dir(blob), "*.minisig")[0], "-p", key.public).Want(0)
	}
	jobs := s.Exec("cat", "jobs")
	if installs := strings.Count(jobs.Stdout, " install -prefix="); installs != 8 {
		t.Errorf("each of two runs should check the files of four nodes, but there were %d installs", installs)
	}
	jobs.Want(0, "-trust="+lastLine(t, key.public)).Without(key.secret).Without("sesame")
}
