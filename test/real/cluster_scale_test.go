package real

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"ncclbuild/internal/cluster"
	"ncclbuild/internal/dev/kit"
)

// The race detector watches this run, since the packages' own tests reach little of the code that runs jobs at once.
// It makes a program with a race exit with status 66.
func TestCIASimulatedCluster(t *testing.T) {
	t.Parallel()
	s := shell(t)
	kit.Finish(t, exec.Command("go", "build", "-race", "-o", s.Path("bin/ncclbuild"), "ncclbuild/cmd/ncclbuild")).Want(0)
	simulateCluster(t, s, 200)
}

func TestSlowAThousandNodes(t *testing.T) {
	simulateCluster(t, shell(t), 1000)
}

// simulateCluster runs cluster on the simulation in testdata/slurm. The shell must not use the shared cache, because
// this test and TestCICluster both count their builds.
func simulateCluster(t *testing.T, s *kit.Shell, nodes int) {
	tenth := nodes / 10
	s = s.GPUs(kit.M60).With("NODES=" + strconv.Itoa(nodes))
	debianCUDA(t)
	for _, program := range []string{"srun", "sinfo"} {
		s.Write("bin/"+program, string(kit.Must(os.ReadFile("testdata/slurm/"+program))(t)))
	}
	s.Write("bin/scontrol", "#!/bin/sh\n")
	survey := kit.JSON[cluster.Survey](s.Run("survey", "-prefix=p", "-json").Want(0))
	survey.Place.Path = s.Path("p/NODE")
	s = s.With("SURVEY=" + string(kit.Must(json.Marshal(survey))(t)))
	args := []string{"cluster", "-json", "-partition=gpu", "-prefix=p/%n", "-store=store", "-source=" + mini(s, "new"), "-cuda=11.8",
		"-patch=" + kit.Must(filepath.Abs(method1+"extra.patch"))(t)} // which reaches the building node in the lock

	simulate := func(name string, want map[cluster.Outcome]int, more ...string) (events map[string]int) {
		for _, folder := range []string{"slots", "turns", "booted"} {
			kit.Check(t, os.MkdirAll(s.Path(name+"/"+folder), 0o755))
		}
		result := s.With("SIM="+s.Path(name)).Run(append(args, more...)...).Want(0, "Slurm refused a job")
		outcomes := map[cluster.Outcome]int{}
		for _, n := range kit.JSON[cluster.Report](result).Nodes {
			outcomes[n.Outcome]++
		}
		if !maps.Equal(outcomes, want) {
			t.Errorf("%s: %v, want %v", name, outcomes, want)
		}
		events = map[string]int{}
		for line := range strings.Lines(string(kit.Must(os.ReadFile(s.Path(name + "/log")))(t))) {
			f := strings.Fields(line)
			if events[f[0]]++; f[0] == "busy" && kit.Must(strconv.Atoi(f[2]))(t) > 60 && events["survey"] < nodes-2*tenth {
				t.Errorf("%s: %s may hold a slot for %s seconds while ready nodes wait", name, f[1], f[2])
			}
		}
		t.Log(name, events)
		return events
	}

	dry := simulate("dry", map[cluster.Outcome]int{cluster.WouldInstall: nodes - tenth, cluster.PoweredDown: tenth}, "-dryrun")
	if dry["boot"] != 0 || dry["survey"] != nodes-tenth || dry["busy"] != 2*tenth || dry["build"]+dry["install"]+dry["selftest"] != 0 {
		t.Errorf("the dry run: %v", dry)
	}
	whole := simulate("whole", map[cluster.Outcome]int{cluster.Installed: nodes})
	if whole["boot"] != tenth || whole["survey"] != nodes || whole["install"] != nodes || whole["selftest"] != nodes || whole["build"] != 1 {
		t.Errorf("the real run: %v", whole)
	}
	s.Run("status", "-prefix=p/n0001", "-json").Want(0).Field("gencode", "-gencode=arch=compute_52,code=sm_52")
}
