package export

import (
	"os/exec"
	"testing"

	"ncclbuild/internal/artifact"
	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/dev/kit"
)

// The judges are dpkg, rpm and pip themselves.
func TestEachBuildSortsAboveTheLast(t *testing.T) {
	build := func(revision uint, cuda string, inputs ...string) Build {
		m := artifact.Manifest{Tag: "v2.29.7-1", Version: dotted.Find("2.29.7"), Pinned: true, Spec: kit.Must(spec.Read(append(inputs, "cuda "+cuda)))(t)}
		m.Key = m.Spec.Key()
		return Build{artifact.Artifact{Manifest: m}, revision}
	}
	patch := "patch " + string(files.HashWords("ours"))
	partial := build(9, "12.6.85", "only SendRecv", patch)
	whole := []Build{build(0, "13.0.88"), build(0, "12.6.85", patch), build(0, "11.8.89", patch, patch), build(1, "12.6.85"), build(10, "12.6.85")}
	system, wheels := []string{"2.29.7-" + partial.release(), "2.29.7-1+cuda12.6", "2.29.7-1+cuda13.2"}, []string{partial.wheelVersion()}
	for _, b := range whole {
		system, wheels = append(system, "2.29.7-"+b.release()), append(wheels, b.wheelVersion())
	}
	system, wheels = append(system, "2.30.3-1+cuda12.6"), append(wheels, "2.30.3")

	for _, judge := range []struct {
		program, isLess string
		versions        []string
	}{
		{"dpkg", `dpkg --compare-versions "$0" lt "$1"`, system},
		{"rpm", `[ "$(rpm --eval "%{lua: print(rpm.vercmp('$0', '$1'))}")" = -1 ]`, system},
		{"python3", `PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) python3 -c "from pip._vendor.packaging.version import Version as V; assert V('$0') < V('$1')"`, wheels},
	} {
		t.Run(judge.program, func(t *testing.T) {
			if _, err := exec.LookPath(judge.program); err != nil {
				t.Skip("needs", judge.program)
			}
			for i, later := range judge.versions[1:] {
				if out, err := exec.Command("sh", "-c", judge.isLess, judge.versions[i], later).CombinedOutput(); err != nil {
					t.Errorf("%s does not sort above %s: %s", later, judge.versions[i], out)
				}
			}
		})
	}
}
