package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/run"
)

func TestReadiness(t *testing.T) {
	for states, want := range map[string][2]readiness{ // outside a reservation, and inside one
		"idle":                         {idle, idle},
		"mixed mixed- completing":      {partlyBusy, partlyBusy},
		"allocated allocated+ planned": {busy, busy},
		"reserved":                     {busy, idle},
		"maint idle$":                  {unusable, idle},
		"mixed$":                       {unusable, partlyBusy},
		"allocated$":                   {unusable, busy},
		"maint~":                       {unusable, poweredDown},
		"idle~ idle% idle! idle# mixed# allocated! powered_down powering_up power_down":  {poweredDown, poweredDown},
		"down down~ down$ drained~ draining$ idle* maint* mixed@ reboot^ inval unknown*": {unusable, unusable},
	} {
		for name := range strings.FieldsSeq(states) {
			if got := [2]readiness{state(name).readiness(false), state(name).readiness(true)}; got != want {
				t.Errorf("%s: %v, want %v", name, got, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	const (
		full   = "srun: error: Slurm controller not responding, sleeping and retrying.\n"
		last   = "srun: error: Unable to allocate resources: "
		policy = last + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)\n"
	)
	for stderr, want := range map[string]refusal{
		last + "Requested nodes are busy":                     nodeBusy,
		"srun: error: QOSMaxSubmitJobPerUserLimit\n" + policy: atLimit,
		"srun: error: QOSGrpSubmitJobsLimit\n" + policy:       atLimit,
		"srun: error: AssocMaxSubmitJobLimit\n" + policy:      atLimit,
		"srun: error: AssocGrpSubmitJobsLimit\n" + policy:     atLimit,
		"srun: error: MaxSubmitJobsPerAccount\n" + policy:     atLimit,
		last + "Resource temporarily unavailable":             atLimit,
		last + "Unable to create job record, try again":       atLimit,
		full: atLimit,
		full + "srun: error: n1: task 0: Killed\n": notRefused,
		policy: perhapsAtLimit,
		"srun: error: QOSMaxWallDurationPerJobLimit\n" + policy:             notRefused,
		"srun: error: QOSMinGRES\n" + policy:                                notRefused,
		last + "Invalid account or account/partition combination specified": notRefused,
		"sh: fork: Resource temporarily unavailable":                        notRefused,
	} {
		if got := refusalIn(stderr); got != want {
			t.Errorf("%q: %v, want %v", stderr, got, want)
		}
	}
}

func TestTheAnswerIsFoundAmongOtherOutput(t *testing.T) {
	const answer = "{\n  \"changed\": true\n}"
	for _, noise := range []string{"", "Job 12 used 3 CPU seconds\n", "no newline", "{\n", "{\n  \"job\": {\"changed\": 1}\n}\n", `{"error": "no quota"}`} {
		if got, err := findAnswer("install", noise+answer+"\n"+noise); string(got) != answer || err != nil {
			t.Errorf("around %q: %s, %v", noise, got, err)
		}
		if got, err := findAnswer("install", noise); got != nil || err != nil {
			t.Errorf("%q alone: %s, %v", noise, got, err)
		}
		if _, err := findAnswer("install", noise+`{"changed": false, "error": {"message": "m", "fix": "f"}}`+noise); err == nil || fault.FixOf(err) != "f" {
			t.Errorf("a failure inside %q: %v", noise, err)
		}
	}
}

func TestOptionsThatClusterReads(t *testing.T) {
	for options, want := range map[string]time.Duration{"-t5": usualPatience, "-t5 -I60": time.Minute, "--immediate -t5": time.Second, "--imm=7 -t5": 7 * time.Second} {
		s := slurm{patience: usualPatience}
		if err := s.readOptions(strings.Fields(options)); err != nil || s.patience != want || !slices.Equal(s.options, []string{"-t5"}) || s.inReservation {
			t.Errorf("%s: %+v, %v", options, s, err)
		}
	}
	if err := new(slurm).readOptions([]string{"--immediate=soon"}); fault.StatusOf(err) != fault.StatusUsage {
		t.Errorf("a word for a number: %v", err)
	}
	if s := (slurm{env: run.Env{"SLURM_RESERVATION=r"}}); s.readOptions(nil) != nil || !s.inReservation {
		t.Error("the variable names no reservation")
	}
}
