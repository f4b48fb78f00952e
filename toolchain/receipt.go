package toolchain

import (
	"fmt"
	"slices"
	"strings"

	"ncclbuild/recipes"
)

// Receipt says which files a toolkit or a compiler in the cache was made from. A lock holds it, so that another machine
// can download the same. The zero value stands for something that was not downloaded.
type Receipt struct {
	Provider string
	Files    []recipes.File
}

// Receipt returns the receipt of the download that holds a path.
func (m Machine) Receipt(path string) Receipt {
	if prefix := m.prefixOf(path); prefix != "" {
		for _, p := range providers {
			if list := p.receipt(prefix); len(list) > 0 {
				return Receipt{p.name(), list}
			}
		}
	}
	return Receipt{}
}

// Empty reports whether nothing was downloaded.
func (r Receipt) Empty() bool { return len(r.Files) == 0 }

// Download returns the download of exactly the receipt's files.
func (r Receipt) Download() (Download, error) {
	i := slices.IndexFunc(providers, func(p provider) bool { return strings.EqualFold(p.name(), r.Provider) })
	if i < 0 {
		return Download{}, fmt.Errorf("%.80q is not a provider that this ncclbuild knows", r.Provider)
	}
	return providers[i].exact(r.Files)
}

// Find returns the prefix in the cache that has exactly the files of a download, under whatever name it came.
func (m Machine) Find(d Download) (prefix string, found bool) {
	if prefix, there := m.Provided(d); there {
		return prefix, true
	}
	agree := func(want, have recipes.File) bool {
		return want.Name == have.Name && (want.SHA256 == "" || want.SHA256 == have.SHA256)
	}
	for _, prefix := range m.downloaded() {
		if len(d.files) > 0 && slices.EqualFunc(d.files, d.provider.receipt(prefix), agree) {
			return prefix, true
		}
	}
	return "", false
}
