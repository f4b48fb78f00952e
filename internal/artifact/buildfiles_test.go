package artifact

import (
	"slices"
	"strings"
	"testing"

	"ncclbuild/internal/artifact/spec"
	"ncclbuild/internal/base/files"
)

func TestStaticLinkFollowsTheBuild(t *testing.T) {
	for _, c := range []struct {
		inputs []string
		want   string
	}{
		{[]string{"static-cudart on"}, " -lcudart_static -lstdc++ "},
		{[]string{"static-cudart off"}, " -lcudart -lstdc++ "},
		{[]string{"make mlx5dv=0", "make rdma_core=1", "make trace=1"}, " -lcudart_static -libverbs -lstdc++ "},
	} {
		built, _ := spec.Read(c.inputs)
		list := Manifest{Spec: built, Files: files.Tree{{Path: StaticLibrary}}}.BuildFiles(Layout{})
		pc := list[slices.IndexFunc(list, func(f BuildFile) bool { return f.Path == PkgConfig })]
		if !strings.Contains(string(pc.Data), c.want) {
			t.Errorf("%q: nccl.pc lacks %q:\n%s", c.inputs, c.want, pc.Data)
		}
	}
}
