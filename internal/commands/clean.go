package commands

import (
	"context"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"ncclbuild/internal/artifact/inventory"
	"ncclbuild/internal/artifact/lockfile"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/progress"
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
		return 0, fault.Usage("-size=%q is not a size", value).Fix("write it as in -size=5GB or -size=500MiB")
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
	return 0, fault.Usage("-age=%q is not a time", value).Fix("write it as in -age=30d or -age=12h")
}

type cleanOutput struct {
	cache.Cleaned
	DryRun bool `json:"dry_run,omitempty"`
}

func (o cleanOutput) writeText(w io.Writer) {
	verb := "removed"
	if o.DryRun {
		verb = "would remove"
	}
	fmt.Fprintf(w, "%s %d entries (%s); %s left; %d spared as in use\n", verb, o.Removed, progress.Bytes(o.Freed), progress.Bytes(o.Left), o.InUse)
	for _, area := range o.Linked {
		fmt.Fprintf(w, "%s is a link, so it was left alone\n", area)
	}
}

func (s *session) clean(ctx context.Context) (_ output, err error) {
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
		return nil, fault.Usage("-lock protects the entries of a store, and no store is named").Fix("add -store, or leave out -lock to trim the cache")
	}
	cleaned, err := s.machine.Home.Clean(ctx, limits)
	return cleanOutput{cleaned, limits.DryRun}, err
}

type cleanStoreOutput struct {
	inventory.Trimmed
	DryRun bool `json:"dry_run,omitempty"`
}

func (o cleanStoreOutput) writeText(w io.Writer) {
	verb := "removed"
	if o.DryRun {
		verb = "would remove"
	}
	for _, name := range o.Names {
		fmt.Fprintln(w, verb, name)
	}
	fmt.Fprintf(w, "%s %d entries (%s); %s left; %d kept for the locks\n", verb, o.Removed, progress.Bytes(o.Freed), progress.Bytes(o.Left), o.Locked)
	if o.Undated > 0 {
		fmt.Fprintf(w, "-age kept %d entries because the registry has no date for them; -size removes those first\n", o.Undated)
	}
}

func (s *session) cleanStore(ctx context.Context, limits cache.Limits) (output, error) {
	if !s.has(optAge) && !s.has(optSize) {
		return nil, fault.Usage("others may depend on a store, so clean needs to be told what to remove from it").
			Fix("give -age or -size, name the locks that are in use with -lock, and try it with -dryrun first")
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
