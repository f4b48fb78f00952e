package env

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
)

// WriteText writes the settings as commands for a shell, or as a modulefile.
func (o Settings) WriteText(w io.Writer) {
	if o.isModule {
		o.writeModule(w)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(o.Set)) {
		fmt.Fprintf(w, "export %s=%s\n", name, text.Quote(o.Set[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Prepend)) {
		fmt.Fprintf(w, "export %s=%s\"${%[1]s:+:$%[1]s}\"\n", name, text.Quote(o.Prepend[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Append)) {
		fmt.Fprintf(w, "export %s=\"${%[1]s:+$%[1]s }\"%s\n", name, text.Quote(o.Append[name]))
	}
}

// checkForModule refuses what Lmod 8.6 would run as code. It turns Tcl into Lua, and does not escape the folders of a list.
func (o Settings) checkForModule() error {
	for _, name := range slices.Sorted(maps.Keys(o.Prepend)) {
		if strings.ContainsAny(o.Prepend[name], "\"\\\r\n") {
			return fault.Usage("a modulefile cannot add %q to %s, since Lmod misreads double quotes, backslashes and line breaks", o.Prepend[name], name).
				Fix("use a folder whose path has none of them, or use -format=sh")
		}
	}
	isMisread := func(c rune) bool { return unicode.IsControl(c) || c >= utf8.RuneError } // which stands for a byte that is no UTF-8
	for _, value := range slices.Concat(slices.Sorted(maps.Values(o.Set)), slices.Sorted(maps.Values(o.Prepend))) {
		if strings.ContainsFunc(value, isMisread) {
			return fault.Usage("a modulefile cannot hold %+q, since Lmod misreads tabs, emoji and names that are not in UTF-8", value).
				Fix("use a folder whose path has none of them, or use -format=sh")
		}
	}
	return nil
}

// writeModule writes a modulefile in Tcl, which both Lmod and Environment Modules read.
func (o Settings) writeModule(w io.Writer) {
	fmt.Fprintf(w, "#%%Module1.0\n# Written by `ncclbuild env -format=module`.\nmodule-whatis %s\nconflict nccl\n", tclQuote(o.title))
	for _, name := range slices.Sorted(maps.Keys(o.Set)) {
		fmt.Fprintf(w, "setenv %s %s\n", name, tclQuote(o.Set[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Prepend)) {
		fmt.Fprintf(w, "prepend-path %s %s\n", name, tclQuote(o.Prepend[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Append)) {
		fmt.Fprintf(w, "append-path --delim \" \" %s %s\n", name, tclQuote(o.Append[name]))
	}
}

// tclQuote writes s as one word of Tcl. It writes ASCII alone, since Lmod reads a modulefile as Latin-1.
func tclQuote(s string) string {
	var word strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		switch c := rune(unit); {
		case strings.ContainsRune(`"$\[]{}`, c):
			word.WriteString(`\` + string(c))
		case c < ' ' || c > '~':
			fmt.Fprintf(&word, `\u%04x`, unit)
		default:
			word.WriteRune(c)
		}
	}
	return `"` + word.String() + `"`
}
