package cluster

import (
	"regexp"
	"strings"
)

// state is a node's state as `sinfo --format=%T` prints it: a name, and perhaps a mark.
type state string

// hidden stands for a cloud node that Slurm does not list until it has booted.
const hidden state = "powered_down"

// readiness says how soon a job is likely to start on a node. Jobs are submitted in this order.
type readiness int

const (
	idle readiness = iota
	partlyBusy
	poweredDown // or on its way down or up. A job boots it, and stays in the queue for those minutes.
	busy
	unusable
)

var (
	// The marks mean no answer, a reboot that is due, and one that has begun.
	unusableState = regexp.MustCompile(`^(down|drain|fail|unk|inval|future|reboot|perfctrs)|[*@^]$`)
	// The marks mean powered down, powering down, about to power down, and powering up.
	powerState = regexp.MustCompile(`^(power|cloud)|[~%!#]$`)
)

func (s state) inMaintenance() bool {
	return strings.HasPrefix(string(s), "maint") || strings.Contains(string(s), "$")
}

func (s state) readiness(inReservation bool) readiness {
	name := strings.TrimRight(string(s), "$+-")
	switch {
	case unusableState.MatchString(name), s.inMaintenance() && !inReservation:
		return unusable
	case powerState.MatchString(name):
		return poweredDown
	case name == "idle", name == "maint", name == "reserved" && inReservation:
		return idle
	case name == "mixed", name == "completing":
		return partlyBusy
	}
	return busy
}

// withFlags adds the mark that sinfo leaves out for a node in maintenance, from the state that scontrol prints.
func (s state) withFlags(flags string) state {
	switch {
	case strings.Contains(flags, "POWER"):
		// One that is powering up does not answer yet, which is no fault.
		return state(strings.TrimSuffix(string(s), "*") + "~")
	case strings.Contains(flags, "REBOOT"):
		return s + "@"
	}
	return s
}
