package commands

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"ncclbuild/internal/artifact/inventory"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/secret"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/cache"
)

// defaultAge applies when clean is given no limit.
const defaultAge = 30 * day

// quantityForm is a number with a unit. It has no commas, which some people write for the decimal point.
var quantityForm = regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) ?([a-z]+)$`)

// zeroForm is the one quantity that may go without a unit.
var zeroForm = regexp.MustCompile(`^0+(\.0+)?$`)

func parseSize(value string) (int64, error) {
	size, err := humanize.ParseBytes(value)
	if err != nil || !quantityForm.MatchString(value) && !zeroForm.MatchString(value) {
		return 0, fault.Usage("-size=%q is not a size", value).Fix("give a number and a unit, as in -size=5GB or -size=500MiB")
	}
	return int64(min(size, math.MaxInt64/2)), nil
}

const day = 24 * time.Hour

var timeUnits = map[string]time.Duration{
	"s": time.Second, "m": time.Minute, "min": time.Minute, "mins": time.Minute, "h": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day, "w": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

func parseAge(value string) (time.Duration, error) {
	if m := quantityForm.FindStringSubmatch(value); m != nil && timeUnits[m[2]] != 0 {
		number, _ := strconv.ParseFloat(m[1], 64)
		return time.Duration(min(number*float64(timeUnits[m[2]]), math.MaxInt64/2)), nil
	}
	if age, err := time.ParseDuration(value); err == nil && age >= 0 || zeroForm.MatchString(value) {
		return age, nil
	}
	return 0, fault.Usage("-age=%q is not a length of time", value).Fix("give a number and a unit, as in -age=30d or -age=12h")
}

type cleanOutput struct {
	cache.Cleaned
	DryRun bool `json:"dry_run,omitempty"`
}

func entries(n int) string { return counted(n, "entry", "entries") }

func removalVerb(dryRun bool) string {
	if dryRun {
		return "would remove"
	}
	return "removed"
}

func (o cleanOutput) writeText(w io.Writer) {
	fmt.Fprintf(w, "%s %s (%s), which leaves %s in the cache\n", removalVerb(o.DryRun), entries(o.Removed), progress.Bytes(o.Freed), progress.Bytes(o.Left))
	if o.InUse > 0 {
		fmt.Fprintf(w, "kept %s that a running command is using\n", entries(o.InUse))
	}
	for _, area := range o.Linked {
		fmt.Fprintf(w, "%s is a symbolic link, so nothing in it was removed\n", area)
	}
}

func (s *session) clean(ctx context.Context) (_ output, err error) {
	if s.has(optWhichStore) { // the variables are set with the cache in mind
		maps.DeleteFunc(s.values, func(o *option, _ []string) bool { return (o == optAge || o == optSize) && !s.typed.has(o) })
	}
	limits := cache.Limits{Age: defaultAge, Size: -1, DryRun: s.has(optDryRun)}
	if s.has(optSize) {
		limits.Age = -1
		if limits.Size, err = parseSize(s.text(optSize)); err != nil {
			return nil, err
		}
	}
	if s.has(optAge) {
		if limits.Age, err = parseAge(s.text(optAge)); err != nil {
			return nil, err
		}
	}
	if s.has(optWhichStore) {
		return s.cleanStore(ctx, limits)
	}
	if s.typed.has(optKeep) {
		return nil, fault.Usage("-lock keeps builds in a store, but no -store is given").
			Fix("add -store=WHERE to clean a store, or run `%sclean` without -lock to clean the cache", s.frontEnd)
	}
	cleaned, err := s.machine.Home.Clean(ctx, limits)
	return cleanOutput{cleaned, limits.DryRun}, err
}

type cleanStoreOutput struct {
	inventory.Trimmed
	DryRun bool `json:"dry_run,omitempty"`
}

func (o cleanStoreOutput) writeText(w io.Writer) {
	verb := removalVerb(o.DryRun)
	for _, name := range o.Names {
		fmt.Fprintln(w, verb, name)
	}
	fmt.Fprintf(w, "%s %s (%s), which leaves %s in the store\n", verb, entries(o.Removed), progress.Bytes(o.Freed), progress.Bytes(o.Left))
	if o.Locked > 0 {
		fmt.Fprintf(w, "kept %s that the lock files need\n", entries(o.Locked))
	}
	if o.Undated > 0 {
		writeWrapped(w, "", "kept "+entries(o.Undated)+" whose age the registry does not record; -size removes such entries first")
	}
}

func (s *session) cleanStore(ctx context.Context, limits cache.Limits) (output, error) {
	if !s.has(optAge) && !s.has(optSize) {
		return nil, fault.Usage("clean needs -age or -size for a store, because other people may depend on what is in it").
			Fix("see what would go with `%sclean -store=%s -age=90d -dryrun`, and add -lock=FILES to keep the builds that are in use",
				s.frontEnd, text.Quote(secret.Redact(s.text(optWhichStore))))
	}
	var locks []lockfile.File
	for _, path := range s.values[optKeep] {
		lock, err := lockfile.Read(path)
		if err != nil {
			return nil, err
		}
		locks = append(locks, lock)
	}
	shared, err := s.openStore()
	if err != nil {
		return nil, err
	}
	trimmed, err := inventory.Trim(ctx, shared, limits, locks)
	if trimmed == nil {
		return nil, err
	}
	return cleanStoreOutput{*trimmed, limits.DryRun}, err
}
