package toolchain

import (
	"fmt"
	"path/filepath"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/cache"
)

// SetAsideDamaged looks for downloads that have lost a file, as they do when a scratch file system is purged. Such a toolchain
// would fail in ways that seem to be the compiler's fault, or give another key. Each is marked as not downloaded, and told of
// in the result.
func (m Machine) SetAsideDamaged() (notes []string, err error) {
	for _, prefix := range m.downloaded() {
		listed := cache.Listed(prefix)
		hasList := len(listed) > 0
		for i := 0; i < len(providers) && len(listed) == 0; i++ {
			listed = providers[i].needed(prefix)
		}
		missing := cache.FirstMissing(prefix, listed)
		if missing == "" {
			if !hasList {
				_ = cache.ListFiles(prefix) // a read-only cache is only checked more slowly
			}
			continue
		}
		damage := fmt.Sprintf("the toolchain in %s is damaged: it has lost %s", prefix, missing)
		if err := m.Home.Unfinish(filepath.Base(prefix)); err != nil {
			return notes, fault.Unable("%s, and cannot be replaced: %w", damage, err).
				Fix("have the cache's owner run this command, or set NCCLBUILD_HOME to a cache of your own")
		}
		notes = append(notes, damage+"; it will be downloaded again if it is needed")
	}
	return notes, nil
}
