package library

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/repository/provenance"
	"ncclbuild/internal/system/cache"
	"ncclbuild/internal/system/pyenv"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// claim is something that says what the library with a certain hash is.
type claim struct {
	hash  string // as a wheel's RECORD writes it, the one form to which all can be brought
	apply func(*Library)
}

// recognise adds what ncclbuild has recorded of the file. A record counts only if it has the file's hash, which is not
// worked out unless there is one that might.
func (l *Library) recognise(home cache.Dir) {
	lib := filepath.Dir(files.Real(l.Path))
	installs := l.installsAbove(lib)
	claims := slices.Concat(manifestsNear(lib), claimsOf(installs, home), wheelsAbove(l.Path), l.cachedArtifacts(home))
	if len(claims) == 0 {
		return
	}
	sum, err := files.Hash(l.Path)
	i := slices.IndexFunc(claims, func(c claim) bool { return c.hash == pyenv.RecordHash(sum) })
	if i < 0 || err != nil {
		return
	}
	claims[i].apply(l)
	// No manifest says which commits the patches hold, but the provenance and an install's record do.
	site := filepath.Join(filepath.Dir(l.Path), "../../..")
	for _, dir := range slices.Concat(documentFolders(lib), files.Glob(site, "nvidia_nccl*.dist-info"), []string{home.Path(cache.Origins, string(l.Key))}) {
		origin, _ := provenance.ReadOfLibrary(dir, sum)
		l.addCommits(origin)
	}
	for _, r := range installs {
		if r.Key == l.Key {
			l.addCommits(artifact.Origin{Commit: r.Build.Commit, PatchCommits: r.Build.PatchCommits})
		}
	}
}

func (l *Library) addCommits(o artifact.Origin) {
	for _, commit := range append([]string{o.Commit}, o.PatchCommits...) {
		if commit != "" && !slices.Contains(l.Commits, commit) {
			l.Commits = append(l.Commits, commit)
		}
	}
}

// OfSpec describes the library that a spec gives, as far as the spec alone tells.
func OfSpec(s spec.Spec) (l Library) {
	l.adoptSpec(s)
	return l
}

func (l *Library) adopt(m artifact.Manifest) {
	l.Manifest, l.Version = &m, m.Version
	l.adoptSpec(m.Spec)
}

func (l *Library) adoptSpec(s spec.Spec) {
	settings := s.Settings()
	l.CUDA, l.Code = settings.Toolchain.CUDA.Series(), settings.Targets
	l.Partial, l.PoolFallback = l.Partial || settings.Only != "", l.PoolFallback || settings.PoolFallback
	l.CPU, l.Make = cmp.Or(l.CPU, settings.CPU()), spec.MakeWords(settings.Make)
	if version, isGCC := strings.CutPrefix(settings.Toolchain.Compiler, string(toolchain.GCC)+" "); isGCC {
		l.GCC = dotted.Find(version)
	}
	if settings.Imported == "" {
		l.Key, l.Recipe = s.Key(), recipeOf(settings.Source, settings.Patches, l.Make)
	}
}

func recipeOf(source files.Digest, patches []files.Digest, options []string) files.Digest {
	return files.HashWords(fmt.Sprintf("%s %s %q", source, patches, options))
}

func claimOf(m artifact.Manifest) claim {
	return claim{pyenv.RecordHash(m.SHA256()), func(l *Library) { l.adopt(m) }}
}

// documentFolders lists where an artifact, a tarball, an install into a prefix, a deb and an rpm keep their documents.
func documentFolders(lib string) []string {
	top := filepath.Dir(lib)
	return slices.Concat(files.Glob(top, "share/doc/*nccl*"), []string{top}, files.Glob(filepath.Dir(top), "share/doc/*nccl*"))
}

func manifestsNear(lib string) (claims []claim) {
	for _, dir := range documentFolders(lib) {
		if a, err := artifact.ReadManifest(dir); err == nil {
			claims = append(claims, claimOf(a.Manifest))
		}
	}
	return claims
}

// installRecord is the part of an install's record.json that describes its library.
type installRecord struct {
	Key     files.Digest
	Version dotted.Version
	Gencode gencode.List
	Partial bool
	Build   struct {
		Imported     bool
		Source       files.Digest
		Patches      []struct{ SHA256 files.Digest }
		Make         []string
		Commit       string
		PatchCommits []string `json:"patch_commits"`
	}
	Changes []struct {
		Path  string
		After *files.Entry
	}
}

// installsAbove reads the records of the installs into the prefix or the site-packages that holds a folder, the latest
// first. A Python environment gets no manifest.
func (l *Library) installsAbove(lib string) (records []installRecord) {
	const deepest = 3 // as nvidia/nccl/lib is
	for range deepest {
		lib = filepath.Dir(lib)
		paths := files.Glob(lib, ".ncclbuild/[0-9]*/record.json")
		slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(b, a)) })
		for _, path := range paths {
			if r, err := files.ReadJSON[installRecord](path); err == nil && (!l.Version.Known() || l.Version.Equal(r.Version)) {
				records = append(records, r)
			}
		}
	}
	return records
}

func claimsOf(installs []installRecord, home cache.Dir) (claims []claim) {
	for _, r := range installs {
		claims = append(claims, r.claims(home)...)
	}
	return claims
}

func (r installRecord) claims(home cache.Dir) (claims []claim) {
	if a, err := artifact.ReadManifest(home.Path(cache.Artifacts, string(r.Key))); err == nil && r.Key.Valid() {
		claims = append(claims, claimOf(a.Manifest))
	}
	for _, c := range r.Changes {
		if c.After == nil || !pyenv.IsNCCL(c.Path) {
			continue
		}
		claims = append(claims, claim{pyenv.RecordHash(c.After.SHA256), func(l *Library) {
			l.Version, l.Code, l.Make, l.Partial = r.Version, r.Gencode, r.Build.Make, l.Partial || r.Partial
			if !r.Build.Imported {
				l.Key = r.Key
			}
			if r.Build.Source != "" {
				var patches []files.Digest
				for _, p := range r.Build.Patches {
					patches = append(patches, p.SHA256)
				}
				l.Recipe = recipeOf(r.Build.Source, patches, r.Build.Make)
			}
		}})
	}
	return claims
}

// wheelsAbove finds an exported wheel, installed or unpacked, that lists a file.
func wheelsAbove(path string) (claims []claim) {
	const inWheel = "nvidia/nccl/lib/" + artifact.Soname
	site, isThere := strings.CutSuffix(filepath.Join(filepath.Dir(path), artifact.Soname), "/"+inWheel)
	if !isThere {
		return nil
	}
	for _, p := range pyenv.NCCLPackages(site) {
		if key, partial := artifact.ReadWheelVersion(p.Version); key != "" {
			claims = append(claims, claim{p.Files()[inWheel], func(l *Library) {
				l.Version, l.Key, l.Partial = dotted.Find(p.Version), key, l.Partial || partial
			}})
		}
	}
	return claims
}

// cachedArtifacts knows a library that was copied away from its records. Whole builds come first: if one has the same
// bytes as a build with -only, then that left nothing out.
func (l *Library) cachedArtifacts(home cache.Dir) []claim {
	if home == "" {
		return nil
	}
	var whole, partial []claim
	for _, dir := range files.Glob(home.Path(cache.Artifacts), "[0-9a-f]*") {
		a, err := artifact.ReadManifest(dir)
		switch {
		case err != nil || files.Size(a.LibraryPath()) != files.Size(files.Real(l.Path)):
		case a.Partial():
			partial = append(partial, claimOf(a.Manifest))
		default:
			whole = append(whole, claimOf(a.Manifest))
		}
	}
	return append(whole, partial...)
}

// Named gives an artifact the name that the catalog now has for its source. The manifest on disk never changes.
func Named(catalog recipes.Catalog, a artifact.Artifact) artifact.Artifact {
	if release, pinned := catalog.ByTree(a.Spec.Settings().Source); pinned {
		a.Tag, a.Pinned = release.Tag, true
	}
	return a
}
