package commands

import (
	"context"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/cache"
)

// defaultAge applies when clean is given no limit.
const defaultAge = 30 * 24 * time.Hour

var (
	quantityForm = regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) ?([a-z]*)$`)
	timeUnits    = map[string]float64{"s": 1, "m": 60, "min": 60, "h": 3600, "hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}
	sizeUnits    = map[string]float64{
		"b": 1, "k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "g": 1e9, "gb": 1e9, "t": 1e12, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

// quantity reads a number with a unit. Only zero may go without one.
func quantity(value string, units map[string]float64) (float64, bool) {
	m := quantityForm.FindStringSubmatch(strings.ToLower(text.Value(value)))
	if m == nil {
		return 0, false
	}
	number, _ := strconv.ParseFloat(m[1], 64)
	unit, known := units[m[2]]
	if !known && len(m[2]) > 3 {
		unit = units[strings.TrimSuffix(m[2], "s")] // as in "30 days"
	}
	return number * unit, unit != 0 || number == 0 && m[2] == ""
}

type cleanOutput struct{ cache.Cleaned }

func (o cleanOutput) writeText(w io.Writer) {
	fmt.Fprintf(w, "removed %d entries (%s); %s left; %d spared as in use\n", o.Removed, progress.Bytes(o.Freed), progress.Bytes(o.Left), o.InUse)
}

func (s *session) clean(context.Context) (output, error) {
	limits := cache.Limits{Age: defaultAge, Size: -1}
	if value := s.values[optSize]; value != "" {
		size, ok := quantity(value, sizeUnits)
		if !ok {
			return nil, fault.Usage("-size=%q is not a size", value).Fix("write it as in -size=5GB or -size=500MiB")
		}
		limits = cache.Limits{Age: -1, Size: int64(min(size, math.MaxInt64/2))}
	}
	if value := s.values[optAge]; value != "" {
		age, ok := quantity(value, timeUnits)
		if d, err := time.ParseDuration(value); !ok && err == nil && d >= 0 {
			age, ok = d.Seconds(), true
		}
		if !ok {
			return nil, fault.Usage("-age=%q is not a time", value).Fix("write it as in -age=30d or -age=12h")
		}
		limits.Age = time.Duration(min(age*float64(time.Second), math.MaxInt64/2))
	}
	cleaned, err := s.machine.Home.Clean(limits)
	return cleanOutput{cleaned}, err
}
