package elfx

import (
	"strings"
	"testing"
)

func TestNewest(t *testing.T) {
	for _, c := range []struct {
		needs  string
		family Family
		want   string
	}{
		{"GLIBC_2.2.5 GLIBC_2.17 GLIBC_2.3 GLIBCXX_3.4.30", Glibc, "2.17"},
		{"GLIBC_2.34 GLIBC_ABI_DT_RELR", Glibc, "2.36"},
		{"GLIBC_ABI_DT_RELR GLIBC_2.38", Glibc, "2.38"},
		{"GLIBC_PRIVATE GLIBC_ABI_DT_X86_64_PLT GLIBC_2.14", Glibc, "2.14"},
		{"GLIBC_2.34 GLIBCXX_3.4.9 GLIBCXX_3.4.21", GlibCXX, "3.4.21"},
		{"CXXABI_1.3 CXXABI_FLOAT128 CXXABI_TM_1", CXXABI, "1.3.9"},
		{"GLIBC_2.34", GlibCXX, ""},
	} {
		var needs []Need
		for version := range strings.FieldsSeq(c.needs) {
			needs = append(needs, Need{Version: version})
		}
		if got := Newest(needs, c.family).String(); got != c.want {
			t.Errorf("the newest %s of %s is %q, want %q", c.family, c.needs, got, c.want)
		}
	}
}
