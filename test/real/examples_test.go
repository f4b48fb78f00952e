package real

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
)

func TestSlowTheExamples(t *testing.T) {
	s := k80Shell(t)
	options, repo := published(s, s.Path("store")), kit.Must(filepath.Abs("../.."))(t)
	lock := strings.TrimPrefix(options[0], "-lock=")

	v := s.Venv("by shell", false)
	s.Exec(repo+"/examples/bootstrap.sh", lock, s.Path("store"), v.Python).Want(0, "installed NCCL")
	s.Exec(repo+"/examples/bootstrap.sh", lock, s.Path("store"), v.Python).Want(0, "nothing changed")

	// With an empty cache the compiled magefile must serve as the compiler shim too.
	mage := exec.Command("go", "tool", "mage", "-d", "examples/magefile", "locked", lock, "-source="+mini(s, "new"))
	mage.Dir, mage.Env = repo, append(os.Environ(), "NCCLBUILD_HOME="+s.Path("mage"))
	kit.Finish(t, mage).Want(0, "building NCCL", s.Path("mage/artifacts"))

	imported := exec.Command("go", "tool", "mage", "-d", "examples/magefile", "nccl:build", "-lock="+lock)
	imported.Dir, imported.Env = mage.Dir, mage.Env
	kit.Finish(t, imported).Want(0, "found in the cache")

	v = s.Venv("by Ansible in $HOME and ${HOME}", false)
	playbook := s.Write("play.yml", fmt.Sprintf("- hosts: localhost\n  gather_facts: false\n  roles: [ncclbuild]\n  vars:\n"+
		"    {ncclbuild_binary: %q, ncclbuild_lock: %q, ncclbuild_store: %q, ncclbuild_python: %q}\n", kit.Binary(t), lock, s.Path("store"), v.Python))
	play := func(args ...string) kit.Result {
		return s.With("NCCLBUILD_HOME="+s.Path("node"), "ANSIBLE_ROLES_PATH="+repo+"/ansible/roles", "LC_ALL=C.UTF-8").Exec(kit.Program(t, "ansible-playbook"), append(args, playbook)...)
	}
	before := kit.Snap(t, v.Dir)
	play("--check").Want(0, "changed=1")
	before.Unchanged(t)
	ours, theirs := newKey(s, "ours"), newKey(s, "theirs")
	s.Run(append([]string{"build", ours.sign}, options...)...).Want(0)
	play("-e", "ncclbuild_trust="+theirs.public).Want(2, "signed by another key")
	play("-e", "ncclbuild_trust=").Want(2)
	before.Unchanged(t)
	play("-e", fmt.Sprintf(`{"ncclbuild_trust": [%q, %q]}`, theirs.public, lastLine(t, ours.public))).Want(0, "changed=1")
	play().Want(0, "changed=0")
	play("-e", "ncclbuild_state=previous").Want(0, "changed=1")
	before.Unchanged(t)

	for _, version := range []string{"2.27.3", "2.29.7"} {
		s.Run("install", v.Option(), "-from="+s.Artifact(version, 37).Dir, "-force").Want(0)
	}
	// This state needs neither a lock nor a store.
	s.Write("play.yml", fmt.Sprintf("- hosts: localhost\n  gather_facts: false\n  roles: [ncclbuild]\n  vars:\n"+
		"    {ncclbuild_binary: %q, ncclbuild_python: %q, ncclbuild_state: absent}\n", kit.Binary(t), v.Python))
	installed := kit.Snap(t, v.Dir)
	play("-e", "ncclbuild_state=gone").Want(2, "Set it to present, absent or previous")
	play("--check").Want(0, "changed=1")
	installed.Unchanged(t)
	play().Want(0, "changed=1")
	play().Want(0, "changed=0")
	before.Unchanged(t)
}
