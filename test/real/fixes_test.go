package real

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
)

// These tests make ncclbuild itself fail, paste the command of its fix into a shell, and demand that the fault is then gone.
// doctor's fixes are followed in test/quick, and explain's in advice_test.go.

// mistake is a command that fails. Its scripts call ncclbuild by the name nb, whichever the front end is.
type mistake struct {
	setUp, fails string
	first        string // what the fix says in words to do before its command
	// then must succeed after the fix. It is the command that failed, unless the fix is another way to the same end.
	then string
}

const (
	lockOfItsOwn = "nb lock -lock='my own.lock' -arch=k80,m60 -make=DEBUG=1; "
	isSameLock   = `; grep -q compute_52 "$lock"; grep -q debug=1 "$lock"`
	forOtherCPU  = `sed -i 's|linux/amd64|linux/arm64|; t; s|linux/arm64|linux/amd64|' *.lock
		sed -i "s/^key .*/key $(sed -n '/^method/,/^system-libraries/p' *.lock | sha256sum | cut -c-64)/" *.lock`
	withOldNCCL = "mkdir -p p/lib; cp a100/* p/lib"
)

var mistakes = map[string]mistake{
	"nothing in the store":  {setUp: "mkdir store; nb lock", fails: "nb install -nobuild -lock=ncclbuild.lock -store=store -prefix=p"},
	"-nobuild by default":   {setUp: "mkdir store; export NCCLBUILD_NOBUILD=1 NCCLBUILD_STORE=store", fails: "nb install -arch=k80 -symbols -prefix=p"},
	"nothing signed":        {setUp: "mkdir store; nb lock", fails: "nb install -lock=ncclbuild.lock -store=store -trust=site.pub -prefix=p"},
	"an unsigned entry":     {setUp: "nb build -store=store; nb lock; nb clean -size=0", fails: "nb install -lock=ncclbuild.lock -store=store -trust=site.pub -prefix=p"},
	"-nobuild with -trust":  {setUp: "mkdir store; nb lock; export NCCLBUILD_NOBUILD=1", fails: "nb install -nobuild -lock=ncclbuild.lock -store=store -trust=site.pub -prefix=p"},
	"no store":              {fails: "nb install -arch=k80 -store=store -prefix=p"},
	"a damaged entry":       {setUp: "nb build -store=store; nb clean -size=0; truncate -s 99 store/artifact-*/*.zst", fails: "nb install -nobuild -arch=k80 -store=store -prefix=p", first: "rm -r store/artifact-*"},
	"nothing to verify":     {setUp: "mkdir store; nb build", fails: "nb verify -store=store"},
	"no lock":               {fails: "nb build -lock='my own.lock' -arch=k80"},
	"a damaged lock":        {setUp: "echo words >my.lock", fails: "nb build -lock=my.lock", first: "rm my.lock"},
	"a lock that differs":   {setUp: lockOfItsOwn, fails: "nb build -lock='my own.lock' -poolfallback=on", then: "lock='my own.lock'; nb build -lock=\"$lock\" -poolfallback=on" + isSameLock},
	"another CPU's lock":    {setUp: lockOfItsOwn + forOtherCPU, fails: "nb build -lock='my own.lock'", then: "lock='my own-" + string(cpu.Own) + ".lock'; nb build -lock=\"$lock\"" + isSameLock},
	"not the lock's build":  {setUp: "nb lock -symbols; nb install -prefix=p -arch=k80", fails: "nb status -prefix=p -lock=ncclbuild.lock"},
	"no build of the lock":  {setUp: "nb lock", fails: "nb status -python=env -lock=ncclbuild.lock"},
	"another NCCL loads":    {setUp: "nb install -prefix=p -arch=k80; export LD_LIBRARY_PATH=$PWD/a100", fails: "nb status -prefix=p"},
	"an edited install":     {setUp: "nb install -prefix=p -arch=k80; echo >>p/include/nccl.h", fails: "nb status -prefix=p"},
	"an empty prefix":       {setUp: "mkdir p", fails: "nb env -prefix=p"},
	"stale headers":         {setUp: "nb install -prefix=p -arch=k80; rm -r p/.ncclbuild; sed -i 's/NCCL_MINOR 21/NCCL_MINOR 9/' p/include/nccl.h", fails: "nb env -prefix=p"},
	"an unknown toolchain":  {setUp: "nb install -prefix=q -arch=k80; mkdir -p p/lib; cp -L q/lib/libnccl.so.2 p/lib; nb clean -size=0", fails: "nb env -prefix=p -toolchain"},
	"nothing to test":       {fails: "nb selftest", then: "true"},
	"no NCCL in the prefix": {setUp: "mkdir p", fails: "nb selftest -prefix=p"},
	"an unsuitable NCCL":    {setUp: withOldNCCL, fails: "nb selftest -prefix=p"},
	"-path with a prefix":   {setUp: "nb install -prefix=p -arch=k80", fails: "nb selftest -prefix=p -path=p/lib/libnccl.so.2", then: "true"},
	"an unsuitable file":    {fails: "nb inspect -path=a100 -arch=m60", then: "nb inspect -arch=m60 -path=$(echo .cache/ncclbuild/artifacts/*/lib)"},
	"a lock with no store":  {setUp: "nb lock", fails: "nb clean -size=0 -lock=ncclbuild.lock", then: "true"},
	"a store with no age":   {setUp: "nb build -store=store", fails: "nb clean -store=store", then: "test -d store/artifact-*"},
	"no such key":           {setUp: "nb build -store=store", fails: "nb clean -store=store -key=ffffffff", then: "true"},
	"no such release":       {fails: "nb build -tag=v100", then: "true"},
	"no such compiler":      {fails: "nb build -cxx=absent++", then: "true"},
	"no such shell":         {fails: "nb completion -shell=csh", then: "true"},
}

// frontEnds returns, by their names, shells in which nb is the binary or a magefile. With Mage there is no program named ncclbuild.
func frontEnds(t *testing.T) map[string]func(*kit.Shell) *kit.Shell {
	mage := filepath.Join(t.TempDir(), "mage")
	kit.CompileMage(t, mage)
	return map[string]func(*kit.Shell) *kit.Shell{
		"binary": func(s *kit.Shell) *kit.Shell {
			s.Write("bin/nb", "#!/bin/sh\nexec ncclbuild \"$@\"\n")
			return s
		},
		"Mage": func(s *kit.Shell) *kit.Shell {
			s.Write("bin/go", "#!/bin/sh\nshift 2; exec "+text.Quote(mage)+" \"$@\"\n")
			s.Write("bin/nb", "#!/bin/sh\ntarget=$1; shift; exec go tool mage \"nccl:$target\" \"$@\"\n")
			return s.With("PATH=" + s.Path("bin") + ":" + kit.SystemPath)
		},
	}
}

var commandOfFix = regexp.MustCompile("(?m)^fix: (?:[^`\n]*`([^`]+)`|((?:ncclbuild|go tool mage) .*))")

func TestCITheCommandOfEachFixMendsItsFault(t *testing.T) {
	t.Parallel()
	shell(t)
	through := frontEnds(t)
	for i, name := range slices.Sorted(maps.Keys(mistakes)) {
		frontEnd := []string{"binary", "Mage"}[i%2] // both print the same Line, so each mistake takes one
		t.Run(name+" with "+frontEnd, func(t *testing.T) {
			s := through[frontEnd](guideShell(t, shell(t)))
			s.Venv("env", false)
			s.NCCL("a100/libnccl.so.2", "2.21.5", kit.GPUCode(80))
			key, m := newKey(s, "site"), mistakes[name]

			// The variables of the set-up are saved, so that the fix runs in the shell in which the command failed.
			failure := s.Exec("bash", "-ec", fmt.Sprintf("{ %s\n} >set-up.log 2>&1 || { cat set-up.log; exit 99; }\nexport -p >variables\n%s", cmp.Or(m.setUp, ":"), m.fails))
			fix := commandOfFix.FindStringSubmatch(failure.Stderr)
			if failure.Code == 0 || failure.Code == 99 || fix == nil {
				t.Fatalf("want a failure with a command in its fix, and got status %d:\n%s", failure.Code, failure.All())
			}
			command := strings.ReplaceAll(cmp.Or(fix[1], fix[2]), "=KEY", "="+key.secret)
			t.Log(command)
			s.Exec("bash", "-ec", strings.Join([]string{". ./variables", m.first, command, cmp.Or(m.then, m.fails)}, "\n")).Want(0)
		})
	}
}

func TestCITheFixForATorchThatLoadsTheSystemsNCCL(t *testing.T) {
	t.Parallel()
	s := guideShell(t, shell(t))
	v := s.Venv("env", false)
	system := s.NCCL("elsewhere/libnccl.so.2", "2.9.9", kit.GPUCode(80))
	s.Importer(v.Site, "torch", kit.Calls("ncclAllReduce")+kit.GPUCode(37), kit.RPath(filepath.Dir(system)), system)
	s.Write(v.Site+"/torch/version.py", "__version__ = '2.5.1'\ncuda = '11.8'\n")
	fix := commandOfFix.FindStringSubmatch(s.Run("install", v.Option(), "-arch=k80", "-symbols").Want(3, "LD_PRELOAD=DIR/lib/libnccl.so.2").Stderr)
	s.Exec("sh", "-ec", fix[1]).Want(0)
	s.With("LD_PRELOAD="+s.Path("DIR/lib/libnccl.so.2")).Run("status", v.Option()).Want(0, s.Path("DIR"))
}
