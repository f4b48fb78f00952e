package dist

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/cpu"
	"ncclbuild/internal/base/files"
)

// linkedPackage is what `go list` says of a package in the binary.
type linkedPackage struct {
	Dir    string
	Root   string
	Module *module // nil in the standard library
}

type module struct {
	Path, Version, Dir string
	Main               bool
}

// linkedPackages lists the packages that are in the binary of any CPU.
func linkedPackages(ctx context.Context) (list []linkedPackage, err error) {
	for _, arch := range cpu.All {
		out, err := goCommand(arch, "list", "-deps", "-json=Dir,Root,Module", mainPackage).Output(ctx)
		if err != nil {
			return nil, err
		}
		for decoder := json.NewDecoder(strings.NewReader(out.Stdout)); decoder.More(); {
			var p linkedPackage
			if err := decoder.Decode(&p); err != nil {
				return nil, err
			}
			list = append(list, p)
		}
	}
	return list, nil
}

// thirdPartyLicences joins the licences and notices of all the code in those packages that is not ncclbuild's own.
func thirdPartyLicences(linked []linkedPackage) ([]byte, error) {
	byTitle := map[string]string{}
	for _, p := range linked {
		if p.Module == nil || p.Module.Main {
			continue
		}
		found := p.licenceFiles()
		if len(found) == 0 {
			return nil, fmt.Errorf("the module %s has no licence file, so a binary that holds it cannot be given out", p.Module.Path)
		}
		for _, path := range found {
			byTitle[fmt.Sprintf("%s %s: %s", p.Module.Path, p.Module.Version, strings.TrimPrefix(path, p.Module.Dir+"/"))] = path
		}
	}
	ofGo, err := goLicence(linked)
	if err != nil {
		return nil, err
	}
	byTitle["Go's runtime and standard library: LICENSE"] = ofGo

	text := []byte("The ncclbuild program holds code from Go and from the Go modules below, unchanged.\n" +
		"`go mod download MODULE@VERSION` fetches the source of each module.\n")
	for _, title := range slices.Sorted(maps.Keys(byTitle)) {
		content, err := os.ReadFile(byTitle[title])
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n==== %s ====\n\n%s", title, content)
	}
	return text, nil
}

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)\b`)

// licenceFiles looks in the package's folder and in each above it, since a module may hold code under several licences.
func (p linkedPackage) licenceFiles() (found []string) {
	for dir := p.Dir; files.Within(dir, p.Module.Dir); dir = filepath.Dir(dir) {
		for _, path := range files.Glob(dir, "*") {
			if licenceName.MatchString(filepath.Base(path)) && filepath.Ext(path) != ".go" && !files.IsDir(path) {
				found = append(found, path)
			}
		}
	}
	return found
}

// goLicence finds Go's licence. Some distributions move it out of GOROOT, and the Go project's modules have the same text.
func goLicence(linked []linkedPackage) (string, error) {
	for _, p := range linked {
		path := filepath.Join(p.Root, "LICENSE")
		if (p.Module == nil || strings.HasPrefix(p.Module.Path, "golang.org/x/")) && files.Exists(path) {
			return path, nil
		}
	}
	return "", errors.New("this installation of Go has no LICENSE file")
}
