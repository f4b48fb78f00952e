package builder

import (
	"cmp"
	"runtime"

	"ncclbuild/gencode"
	"ncclbuild/internal/artifact"
	"ncclbuild/internal/base/files"
)

// method is the version of the way in which a plan becomes bytes: the shim, the batches, the make arguments, the
// self-test's source and the layout of an artifact. A change to any of them that alters an artifact needs a new
// number, and must go on honouring the old one, which locks name.
const method = "1"

func onOff(on bool) string {
	if on {
		return string(On)
	}
	return string(Off)
}

func (p *Plan) sourceDigest() files.Digest {
	if p.tree != nil {
		return p.tree.Digest
	}
	return p.release.Tree
}

// keyInputs lists all that can change the bytes of the artifact.
func (p *Plan) keyInputs() (in artifact.Inputs) {
	in.Add(artifact.Method, method)
	in.Add(artifact.Platform, runtime.GOOS+"/"+runtime.GOARCH)
	in.Add(artifact.Source, string(p.sourceDigest()))
	for _, patch := range p.patches {
		in.Add(artifact.Patch, string(patch.Digest()))
	}
	for _, code := range p.Gencode {
		in.Add(artifact.Gencode, gencode.List{code}.String())
	}
	if p.Only != "" {
		in.Add(artifact.Only, p.Only)
	}
	in.Add(artifact.Fast, onOff(p.Fast))
	in.Add(artifact.Symbols, onOff(p.request.Symbols))
	return append(in, p.toolchainInputs()...)
}

func (p *Plan) toolchainInputs() (in artifact.Inputs) {
	in.Add(artifact.CUDA, cmp.Or(p.chain.Toolkit.Build, p.chain.Toolkit.Version).String())
	in.Add(artifact.CXX, p.chain.Compiler.Name())
	in.Add("static-cudart", onOff(p.chain.Runtime.Static))
	in.Add("static-stdlib", onOff(p.chain.Compiler.Private))
	for _, part := range p.fingerprint.Parts {
		in.Add(artifact.Label(part.Name), string(part.SHA256))
	}
	return in
}
