package builder

import (
	"fmt"
	"slices"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// whatWouldWork names the toolkits that can compile for the targets, and how to get one.
func (p *Plan) whatWouldWork() string {
	var able []toolchain.Version
	for _, c := range recipes.CUDAs() {
		if _, err := p.assess(option{cuda: c}); err == nil {
			able = append(able, c.Version)
		}
	}
	if able == nil {
		if p.fixed && p.anyReleaseWorks() {
			return "no toolkit builds that release for those targets: leave out -tag, or pick one that `ncclbuild releases` says suits"
		}
		return "no one toolkit suits all of those targets and this driver: build for the older and the newer GPUs apart, with -arch, or update the driver"
	}
	newest := able[len(able)-1]
	advice := fmt.Sprintf("CUDA %s to %s can: ", able[0], newest)
	for _, version := range toolchain.Providable {
		if slices.ContainsFunc(able, dotted.Find(version).Equal) {
			return advice + fmt.Sprintf("use -cuda=%s, which is found on this machine or else provided through micromamba, mamba or conda", version)
		}
	}
	advice += fmt.Sprintf("install the CUDA %s toolkit from NVIDIA's archive (`sh cuda_%[1]s*.run --toolkit --silent --toolkitpath=DIR` needs no root) with g++ %d or older",
		newest, recipes.AboutCUDA(newest).MaxGCC)
	if newest.Equal(dotted.Find("11.8")) {
		advice += ", or on Debian 12 `apt install nvidia-cuda-toolkit` from non-free"
	}
	return advice + ", and name it with -cuda=DIR; conda-forge has no nvcc before CUDA 12"
}

func (p *Plan) anyReleaseWorks() bool {
	free := *p
	free.fixed = false
	return slices.ContainsFunc(recipes.CUDAs(), func(c recipes.CUDA) bool {
		_, err := free.assess(option{cuda: c})
		return err == nil
	})
}
