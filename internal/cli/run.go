package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/self"
)

// Main runs the binary's command line, and returns the exit status.
func (p *Program) Main(args []string) int {
	if len(args) > 0 && args[0] == completeRequest {
		return int(finish(p.complete(args[1:]), nil, false))
	}
	args = p.commandFirst(args)
	if len(args) > 0 && (strings.EqualFold(args[0], "help") || isHelp(args[0])) {
		if args = p.commandFirst(args[1:]); len(args) == 0 || args[0] == "help" || optionName(args[0]) != "" {
			return int(finish(Text(p.WriteHelp), nil, false))
		}
		args = append(args, "--help")
	}
	if len(args) == 0 || p.isJSONOption(args[0]) {
		return int(p.refuseNoCommand(p.wantsJSON(args)))
	}
	if strings.TrimLeft(args[0], "-") == "version" {
		return int(finish(Text(p.Version), nil, false))
	}
	return int(p.run(context.Background(), args, p.Binary()))
}

func isHelp(word string) bool { return slices.Contains([]string{"-h", "-help", "--help"}, word) }

func (p *Program) isJSONOption(word string) bool { return optionName(word) == p.JSON.Name }

// commandFirst moves a -json that comes before the command to just after it.
func (p *Program) commandFirst(args []string) []string {
	at := slices.IndexFunc(args, func(word string) bool { return !p.isJSONOption(word) })
	if at <= 0 {
		return args
	}
	return slices.Concat(args[at:at+1], args[:at], args[at+1:])
}

func (p *Program) refuseNoCommand(asJSON bool) fault.Status {
	if asJSON {
		return finish(nil, fault.Usage("no command was given").Fix("run `%s --help` to list the commands", p.Name), true)
	}
	p.WriteHelp(os.Stderr)
	return fault.StatusUsage
}

// run runs the command that a command line names.
func (p *Program) run(ctx context.Context, args []string, through FrontEnd) (status fault.Status) {
	asJSON := p.wantsJSON(args)
	defer p.OnPanic(func(err error) { status = finish(nil, err, asJSON) })
	c, err := p.Find(args[0], through)
	if err != nil {
		return finish(nil, err, asJSON)
	}
	if slices.ContainsFunc(args[1:], isHelp) {
		return finish(Text(c.WriteHelp), nil, false)
	}
	ctx, stop := withSignals(ctx)
	defer stop()
	defer exitIfStuck(ctx, asJSON)()
	defer self.Enter(self.Caller{Prefix: string(through)})() // for the messages of Read, before there are options to repeat
	call, err := c.Read(args[1:], through)
	if !call.isRelayed && !c.IsRemote {
		defer self.Enter(self.Caller{Prefix: string(through), Given: call.givenFor})()
	}
	var result Output
	if err == nil {
		result, err = c.Run(ctx, call)
	}
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	if err != nil && c.IsEvaluated && !asJSON && progress.Width(os.Stdout) == 0 {
		// The status of eval is that of the text which it is given, and empty text succeeds.
		result = Text(func(w io.Writer) { fmt.Fprintln(w, "false") })
	}
	return finish(result, err, asJSON)
}

// OnPanic, when it is deferred, turns a panic into an error. The stack goes to standard error, for a bug report.
func (p *Program) OnPanic(report func(error)) {
	if cause := recover(); cause != nil {
		fmt.Fprintf(secret.NewWriter(os.Stderr), "panic: %v\n\n%s\n", cause, debug.Stack())
		report(fault.Failed("%s stopped because of a bug in its own code: %v", p.Name, cause).
			Fix("report the bug, with the command that you ran and the stack trace from standard error"))
	}
}

// withSignals returns a context that ends with Ctrl-C, SIGTERM or a hang-up that is not being ignored.
func withSignals(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}

// windDown is how long a command may take to end by itself after a signal. Docker waits 10 seconds before it kills.
const windDown = 8 * time.Second

// exitIfStuck ends the process if a command goes on after its context has ended, as one does that waits for a pipe or a
// dead mount. Every command can be killed with no harm. The result stops the watch.
func exitIfStuck(ctx context.Context, asJSON bool) (stop func()) {
	ended := make(chan struct{})
	stopWaiting := context.AfterFunc(ctx, func() {
		select {
		case <-ended:
		case <-time.After(windDown):
			os.Exit(int(finish(nil, errInterrupted, asJSON)))
		}
	})
	return func() {
		stopWaiting()
		close(ended)
	}
}

// interruption is context.Canceled in a word that users know.
type interruption struct{}

func (interruption) Error() string { return "interrupted" }
func (interruption) Unwrap() error { return context.Canceled }

var errInterrupted error = interruption{}
