package compare

import (
	"context"
	"regexp"
	"strings"
)

// entryPoint matches the first line of a kernel, or of a function that other files can call, and captures its name.
var entryPoint = regexp.MustCompile(`^(?:(?:\.visible |\.weak )?\.entry|\.visible \.func)(?: +\([^)]*\))? +([\w$]+)`)

// addPTX describes the entry points of a library's PTX, with their parameters and their limits on threads and registers.
func (f facts) addPTX(ctx context.Context, cuobjdump, library string) error {
	var target, name string
	var heading []string // of the entry point that is being read
	addLine := func(line string) {
		switch {
		case heading != nil && line == "{":
			f.add(PTX, target+" "+plainName(name), plainName(strings.Join(heading, "\n")))
			heading = nil
		case heading != nil && line == ";":
			heading = nil // it was only a declaration
		case heading != nil:
			heading = append(heading, line)
		case strings.HasPrefix(line, ".target "):
			target = strings.TrimPrefix(line, ".target ")
		case strings.HasPrefix(line, "."):
			if m := entryPoint.FindStringSubmatch(line); m != nil {
				name, heading = m[1], []string{line}
			}
		}
	}
	return dump(ctx, cuobjdump, "", addLine, "--all-fatbin", "--dump-ptx", library)
}
