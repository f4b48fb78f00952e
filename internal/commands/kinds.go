package commands

import (
	"regexp"
	"strings"

	"ncclbuild/builder"
	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
)

// kind says how the text of an option is read. Typed text is cleaned here, and nowhere further in.
type kind int

const (
	flag        kind = iota // true or false
	phrase                  // text for one of the Go API's parsers, which clean what any caller gives them
	word                    // a name, less the quotes around it and with plain dashes and spaces
	keyword                 // a word in any letter case
	commandLine             // words for another program, with plain quotes and dashes
	location                // a path, or a URL if the option takes one, in which every character counts
	tool                    // the path of a program or a folder, or else a name or a version
	fileList                // paths with separators between them; the option may be repeated
)

var urlForm = regexp.MustCompile(`(^|[\s"',;])[A-Za-z][A-Za-z0-9+]*://`)

// clean reads one typed value. An error continues a sentence that starts with the name of the option or its variable.
func (o *option) clean(typed string, env run.Env) (cleaned []string, err error) {
	value := strings.TrimSpace(strings.TrimPrefix(typed, "\ufeff"))
	if value == "" {
		return nil, nil
	}
	if secret.HoldsKey(value) {
		return nil, fault.Usage("was given the text of a secret key, which should stay in its file").
			Fix("give -sign the path of that file, as in -sign=minisign.key, and give -trust only the public key")
	}
	if urlForm.MatchString(value) && !o.takesURL && o.kind != commandLine {
		return nil, o.refuseURL(value)
	}
	switch o.kind {
	case flag:
		return cleanFlag(value)
	case word:
		value = text.Value(value)
	case keyword:
		value = strings.ToLower(text.Value(value))
	case commandLine:
		value = text.Plain(value)
	case location, tool:
		value, err = env.ExpandHome(value)
	case fileList:
		return splitFiles(value, env)
	}
	if err == nil && o.check != nil {
		err = o.check(value)
	}
	return []string{value}, err
}

func (o *option) refuseURL(value string) error {
	err := fault.Usage("takes no URL, but was given %s", value)
	if o.kind == location || o.kind == fileList {
		return err.Fix("download the file first, and then give its path, as in %s", o.argumentFor(o.argument))
	}
	if o.name == "tag" {
		return err.Fix("to build from a git repository, use -source=%s", text.Quote(secret.Redact(value)))
	}
	return err.Fix("leave out the URL. The help says of -%s: %s", o.name, o.meaning)
}

func cleanFlag(value string) ([]string, error) {
	switch state, _ := builder.ParseSwitch(value); state {
	case builder.On:
		return []string{"true"}, nil
	case builder.Off:
		return nil, nil
	}
	return nil, fault.Usage("is %q, which is neither true nor false", value).Fix("set it to true or to false")
}

// splitFiles takes a value for one path if there is such a file, and otherwise for a list.
func splitFiles(value string, env run.Env) (paths []string, err error) {
	if whole, err := env.ExpandHome(value); err == nil && files.Exists(whole) {
		return []string{whole}, nil
	}
	isSeparator := func(c rune) bool { return strings.ContainsRune(",;:\n", c) }
	for piece := range strings.FieldsFuncSeq(value, isSeparator) {
		path, err := env.ExpandHome(strings.TrimSpace(piece))
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// releaseForm starts every release's name. No GPU has the capability 2.x any more, so it is never one of those.
var releaseForm = regexp.MustCompile(`(?i)^(nccl\W?)?v?2(\.|$)`)

func namesGPUs(value string) bool {
	_, err := gencode.Parse(value, gencode.Usual)
	return err == nil
}

func notAGPU(value string) error {
	if releaseForm.MatchString(text.Value(value)) || !namesGPUs(value) {
		return nil
	}
	return fault.Usage("is %q, which names a GPU and not a release of NCCL", value).
		Fix("use -arch=%s for the GPU. To see the releases that -tag takes, run `ncclbuild releases`", text.Quote(value))
}

func notAFile(path string) error {
	if !files.Exists(path) || files.IsDir(path) {
		return nil
	}
	return fault.Usage("is %s, which is a file and not a folder", path).Fix("give the folder that holds NCCL's lib and include folders, such as /opt/nccl")
}
