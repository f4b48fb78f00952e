// Package commands is the tool's interface, shared by the binary and the Mage targets.
package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"ncclbuild/builder"
	"ncclbuild/internal/artifact/signing"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/system/cache"
	"ncclbuild/toolchain"
)

// output is a command's result. It is printed as text, or else marshalled as a JSON object.
type output interface{ writeText(w io.Writer) }

// session is one run of one command.
type session struct {
	values
	typed    values // those that the command line gave, before they were cleaned
	request  builder.Request
	machine  toolchain.Machine
	builder  *builder.Builder
	notes    io.Writer
	frontEnd frontEnd
}

// frontEnd is the program through which the user reaches the commands. Its value is how a command's name is preceded.
type frontEnd string

const (
	binary frontEnd = "ncclbuild "
	mage   frontEnd = "go tool mage nccl:"
)

// Main runs the binary's command line, and returns the exit status.
func Main(args []string) int {
	if len(args) > 0 && args[0] == completeRequest {
		return int(finish(complete(args[1:]), nil, false))
	}
	args = commandFirst(args)
	if len(args) > 0 && (strings.EqualFold(args[0], "help") || isHelp(args[0])) {
		if args = commandFirst(args[1:]); len(args) == 0 || args[0] == "help" || optionName(args[0]) != "" {
			return int(finish(textResult(writeUsage), nil, false))
		}
		args = append(args, "--help")
	}
	if len(args) == 0 || isJSONOption(args[0]) {
		return int(refuseNoCommand(wantsJSON(args)))
	}
	if strings.TrimLeft(args[0], "-") == "version" {
		return int(finish(textResult(writeVersion), nil, false))
	}
	return int(runCommand(context.Background(), args, binary))
}

func isHelp(word string) bool { return slices.Contains([]string{"-h", "-help", "--help"}, word) }

func isJSONOption(word string) bool { return optionName(word) == optJSON.name }

// commandFirst moves a -json that comes before the command to just after it.
func commandFirst(args []string) []string {
	at := slices.IndexFunc(args, func(word string) bool { return !isJSONOption(word) })
	if at <= 0 {
		return args
	}
	return slices.Concat(args[at:at+1], args[:at], args[at+1:])
}

func refuseNoCommand(asJSON bool) fault.Status {
	if asJSON {
		return finish(nil, fault.Usage("no command was given").Fix("run `ncclbuild --help` to list the commands"), true)
	}
	writeUsage(os.Stderr)
	return fault.StatusUsage
}

// runCommand runs the command that a command line names.
func runCommand(ctx context.Context, args []string, through frontEnd) (status fault.Status) {
	asJSON := wantsJSON(args)
	defer onPanic(func(err error) { status = finish(nil, err, asJSON) })
	c, err := find(args[0], through)
	if err != nil {
		return finish(nil, err, asJSON)
	}
	if slices.ContainsFunc(args[1:], isHelp) {
		return finish(textResult(c.writeUsage), nil, false)
	}
	debug.SetMemoryLimit(memoryTarget)
	ctx, stop := withSignals(ctx)
	defer stop()
	s, err := c.newSession(args[1:], through)
	if err != nil {
		return finish(nil, err, asJSON)
	}
	defer s.builder.Close()
	result, err := c.run(s, ctx)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("interrupted: %w", context.Canceled)
	}
	return finish(result, err, asJSON)
}

// onPanic, when it is deferred, turns a panic into an error. The stack goes to standard error, for a bug report.
func onPanic(report func(error)) {
	if cause := recover(); cause != nil {
		fmt.Fprintf(secret.NewWriter(os.Stderr), "panic: %v\n\n%s\n", cause, debug.Stack())
		report(fault.Failed("ncclbuild stopped because of a bug in its own code: %v", cause).
			Fix("report the bug, with the command that you ran and the stack trace from standard error"))
	}
}

// newSession reads the options and the variables.
func (c command) newSession(args []string, through frontEnd) (*session, error) {
	given, parseErr := c.parseArguments(args, through)
	machine, machineErr := toolchain.Local()
	if errors.Is(machineErr, cache.ErrNone) && !slices.Contains(needCache, c.name) {
		machineErr = nil // if the command comes to need one after all, it says so then
	}
	settled, settleErr := c.settle(given, machine.Env)
	s := &session{values: settled, typed: given, machine: machine, notes: standardError(), frontEnd: through}
	c.warnOfRepeats(given, s.notes)
	s.builder = builder.New(machine, s.notes)
	s.machine.Env = machine.Env.Without(signing.PasswordVariable) // only the builder needs it
	return s, cmp.Or(parseErr, machineErr, settleErr, c.refuseDryRun(machine.Env), s.fillRequest(c))
}

func find(name string, through frontEnd) (command, error) {
	if name == surveyCommand.name {
		return surveyCommand, nil
	}
	i := slices.IndexFunc(table, func(c command) bool { return c.name == strings.TrimPrefix(strings.ToLower(name), "nccl:") })
	if i < 0 {
		return command{}, unknownCommand(name, through)
	}
	return table[i], nil
}

// withSignals returns a context that ends with Ctrl-C, SIGTERM or a hang-up that is not being ignored.
func withSignals(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}

// memoryTarget makes the collector work harder before the process nears the 100 MB that it promises to stay under.
const memoryTarget = 60 << 20

// orEmpty keeps an empty list from becoming null in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
