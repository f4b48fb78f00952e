package toolchain

import (
	"slices"
	"strings"

	"ncclbuild/internal/artifact/receipt"
	"ncclbuild/recipes"
)

// Receipt returns the receipt of the download that holds a path.
func (m Machine) Receipt(path string) receipt.Receipt {
	if prefix := m.prefixOf(path); prefix != "" {
		for _, p := range providers {
			if list := p.receipt(prefix); len(list) > 0 {
				return receipt.Receipt{Provider: p.name(), Files: list}
			}
		}
	}
	return receipt.Receipt{}
}

// DownloadOf returns the download of exactly a receipt's files.
func DownloadOf(r receipt.Receipt) (Download, error) {
	if err := r.Check(); err != nil {
		return Download{}, err
	}
	return providers[slices.IndexFunc(providers, func(p provider) bool { return strings.EqualFold(p.name(), r.Provider) })].exact(r.Files), nil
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
