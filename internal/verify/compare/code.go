package compare

import (
	"bufio"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"path/filepath"
	"regexp"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/run"
)

// dump runs cuobjdump in a folder, and passes each line that it prints, less the spaces around it, to use.
func dump(ctx context.Context, cuobjdump, dir string, use func(line string), args ...string) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		var complaints strings.Builder
		// cuobjdump looks for nvdisasm on PATH.
		cmd := run.Cmd{Path: cuobjdump, Args: args, Dir: dir, Env: []string{"PATH=" + filepath.Dir(cuobjdump) + ":/usr/bin:/bin"}}
		err := cmd.Stream(ctx, writer, &complaints)
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w: %s", err, strings.TrimSpace(complaints.String()))
		}
		_ = writer.CloseWithError(err)
	}()
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, 16<<20) // PTX has a variable's whole contents on one line
	for lines.Scan() {
		use(strings.TrimSpace(lines.Text()))
	}
	return lines.Err()
}

// function is what cuobjdump prints of one GPU function.
type function struct {
	name  string
	code  hash.Hash // of its instructions, with the offsets of constants left out
	reads []string  // the instructions that read constants

	text      *section
	resources string
}

func (f *function) addInstruction(line string) {
	// The padding between the columns follows from the longest line.
	line = strings.Join(strings.Fields(line), " ")
	if strings.Count(line, "c[0x") > strings.Count(line, "c[0x0]") && constantOperand.MatchString(line) {
		// The encoding on this line holds the offset too. How the instruction is scheduled stands on another line.
		line = line[:strings.LastIndex(line, "/*")]
		f.reads = append(f.reads, line)
		line = constantOperand.ReplaceAllString(line, "c[$1][$2]")
	}
	_, _ = io.WriteString(f.code, line)
}

// listing is what cuobjdump prints of one cubin.
type listing struct {
	target    string
	functions []function
	resources map[string][]string // by the function's name
	usageOf   string              // the function whose resources come next
}

// ownBankSize is left out of a function's resources, since it depends on how the constants are laid out.
var ownBankSize = regexp.MustCompile(` CONSTANT\[[1-9]\d*\]:\d+`)

func (l *listing) addLine(line string) {
	if strings.HasPrefix(line, "/*") && len(l.functions) > 0 {
		l.functions[len(l.functions)-1].addInstruction(line)
	} else if target, ok := strings.CutPrefix(line, "code for "); ok {
		l.target = target
	} else if name, ok := strings.CutPrefix(line, "Function : "); ok {
		l.functions = append(l.functions, function{name: name, code: sha256.New()})
	} else if name, ok := strings.CutPrefix(line, "Function "); ok {
		l.usageOf = strings.TrimSuffix(name, ":")
	} else if strings.HasPrefix(line, "REG:") {
		l.resources[l.usageOf] = append(l.resources[l.usageOf], ownBankSize.ReplaceAllString(line, ""))
	}
}

// addMachineCode describes every function and variable of every cubin in a library. Dir is an empty folder.
func (f facts) addMachineCode(ctx context.Context, cuobjdump, library, dir string) error {
	if err := dump(ctx, cuobjdump, dir, func(string) {}, "--extract-elf", "all", library); err != nil {
		return err
	}
	for _, file := range files.Glob(dir, "*.cubin") {
		l := listing{resources: map[string][]string{}}
		if err := dump(ctx, cuobjdump, dir, l.addLine, "--dump-resource-usage", "--dump-sass", file); err != nil {
			return err
		}
		c, err := readCubin(file)
		if err == nil {
			err = f.addCubin(c, l)
		}
		if err != nil {
			return fmt.Errorf("%s of %s: %w", filepath.Base(file), library, err)
		}
	}
	if len(f[MachineCode]) == 0 {
		return errors.New("cuobjdump shows no GPU function in " + library)
	}
	return nil
}

// copyNumber is what cuobjdump adds to the name of each further copy of a function, such as a helper for division.
var copyNumber = regexp.MustCompile(`__\d+$`)

// locate gives each function its section and its resources. Copies of a function come in the same order everywhere.
func (l listing) locate(c *cubin) error {
	sections := map[string][]*section{}
	for _, s := range c.sections {
		if name, isCode := strings.CutPrefix(s.name, codePrefix); isCode {
			sections[name] = append(sections[name], s)
		}
	}
	seen := map[string]int{}
	for i := range l.functions {
		fn := &l.functions[i]
		if sections[fn.name] == nil {
			fn.name = copyNumber.ReplaceAllString(fn.name, "")
		}
		nth := seen[fn.name]
		if nth >= len(sections[fn.name]) || nth >= len(l.resources[fn.name]) {
			return fmt.Errorf("the function %s has no section or no resources", fn.name)
		}
		fn.text, fn.resources = sections[fn.name][nth], l.resources[fn.name][nth]
		seen[fn.name]++
	}
	return nil
}

func (f facts) addCubin(c *cubin, l listing) error {
	if err := l.locate(c); err != nil {
		return err
	}
	banks, capability := newBanks(c, l.functions), dotted.Find(strings.TrimPrefix(l.target, "sm_")).Major()
	for _, fn := range l.functions {
		name := l.target + " " + plainName(fn.name)
		f.add(MachineCode, name, string(fn.code.Sum(nil)), c.describe(fn.text, 0, math.MaxInt64, 0))
		f.add(Resources, name, fn.resources)
		held := banks.words(fn.name)
		for _, instruction := range fn.reads {
			held = append(held, banks.contents(fn.text, instruction, capability)...)
		}
		if len(held) > 0 {
			f.add(Constants, name, held...)
		}
	}
	for _, symbol := range c.symbols {
		// A file's own variables count through the functions that use them.
		if s := c.sectionOf(symbol); s != nil && isVariable(symbol) && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			f.add(Variables, l.target+" "+plainName(symbol.Name), fmt.Sprint(symbol.Size), c.describe(s, symbol.Value, symbol.Size, 0))
		}
	}
	return nil
}
