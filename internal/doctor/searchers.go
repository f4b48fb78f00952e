package doctor

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/pyenv"
)

// This file is about packages that search for NCCL in Python, where the loader has no say.

const deepEP = "deep_ep"

func (x *exam) checkDeepEP() {
	root, namedBy, checks := x.env.DeepEPRoot(x.machine.Env)
	i := slices.IndexFunc(x.loads, func(l *load) bool { return l.name == deepEP && l.nccl() != nil })
	if !checks || i < 0 {
		return
	}
	loaded := x.loads[i].nccl().Path
	if root != "" && pyenv.DeepEPAccepts(root, loaded) {
		return
	}
	evidence := fmt.Sprintf("%s is loaded, and %s names %s", tidy(loaded), namedBy, root)
	if root == "" {
		evidence = fmt.Sprintf("%s is loaded, but there is no nvidia-nccl wheel and %s is not set", tidy(loaded), pyenv.DeepEPVariable)
	}
	// A distribution keeps the library in another folder than lib, and DeepEP then needs a prefix that is made of links.
	prefix, prepare := filepath.Dir(filepath.Dir(tidy(loaded))), ""
	if !pyenv.DeepEPAccepts(prefix, loaded) {
		dir := filepath.Dir(tidy(loaded))
		top := dir[:max(strings.LastIndex(dir, "/lib"), 0)]
		prefix = filepath.Join(x.env.Prefix, "nccl-for-deep-ep")
		prepare = inTurn(text.Command("mkdir", "-p", prefix+"/lib"), text.Command("ln", "-sfn", tidy(loaded), prefix+"/lib/"+filepath.Base(loaded)),
			text.Command("ln", "-sfn", top+"/include", prefix+"/include"))
	}
	x.find("deep-ep-root", "deep_ep cannot be imported: it looks for NCCL by itself, and does not find the one that is loaded"+noRebuild,
		evidence, inTurn(prepare, "export "+pyenv.DeepEPVariable+"="+text.Quote(prefix)))
}

var (
	namedAfterNCCL = regexp.MustCompile(`(?im)^[^,\n]*nccl[^,\n]*\.py,`)
	opensLibrary   = regexp.MustCompile(`libnccl|(?:find_library|load_nvidia_dynamic_lib)\(\W*nccl`)
	requiresWheel  = regexp.MustCompile(`(?im)^Requires-Dist: *nvidia[-_]nccl[^;\n]*(;[^\n]*)?$`)
)

// listUnexamined names the packages that seem to open NCCL in a way of which there is no model. Reading all Python files would take too long,
// so it goes by those that have NCCL in their paths, and by who requires NCCL's wheel.
func (x *exam) listUnexamined() {
	for _, site := range x.env.Sites {
		for _, p := range pyenv.WheelsIn(site, "*") {
			record, _ := files.Read(p.Record)
			isExamined := slices.ContainsFunc(x.loads, func(l *load) bool {
				return bytes.HasPrefix(record, []byte(l.name+"/")) || bytes.Contains(record, []byte("\n"+l.name+"/"))
			})
			isLibrary := strings.HasPrefix(p.Name, "nvidia-") // for which the loader does the search
			if !isExamined && !isLibrary && (requiresNCCL(p) || hasSearch(site, record)) {
				x.NotExamined = append(x.NotExamined, p.Name)
				x.note("%s may look for NCCL in a way of its own, of which ncclbuild has no model, so it was not examined", p)
			}
		}
	}
}

func requiresNCCL(p pyenv.Package) bool {
	metadata, _ := files.Read(filepath.Join(filepath.Dir(p.Record), "METADATA"))
	return bytes.Contains(metadata, []byte("nccl")) &&
		slices.ContainsFunc(requiresWheel.FindAll(metadata, -1), func(line []byte) bool { return !bytes.Contains(line, []byte("extra")) })
}

func hasSearch(site string, record []byte) bool {
	return bytes.Contains(record, []byte("nccl")) && slices.ContainsFunc(namedAfterNCCL.FindAll(record, -1), func(path []byte) bool {
		source, _ := files.Read(filepath.Join(site, strings.TrimSuffix(string(path), ",")))
		return opensLibrary.Match(source)
	})
}
