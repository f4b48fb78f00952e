package artifact

import (
	"ncclbuild/gencode"
	"ncclbuild/internal/system/elfx"
)

// CodeIn lists the GPU code in any library. Kinds with under a tenth of the bytes of the largest of their sort are
// left out, if strays is false: NCCL holds empty images for nvcc's default target, and a few kernels for sm_100.
func CodeIn(path string, strays bool) (list gencode.List, err error) {
	images, err := elfx.ReadImages(path)
	largest := map[bool]int64{}
	for image, size := range images {
		largest[image.PTX] = max(largest[image.PTX], size)
	}
	for image, size := range images {
		if strays || size*10 >= largest[image.PTX] && size*200 >= largest[false] {
			arch := gencode.Arch{Capability: gencode.Capability(image.SM), Variant: gencode.Variant(image.Variant)}
			list = append(list, gencode.Code{From: arch, Arch: arch, PTX: image.PTX})
		}
	}
	return list.Sorted(), err
}
