package cluster

import "regexp"

// refusal is a reason for which srun did not start a job, and which may pass.
type refusal int

const (
	notRefused refusal = iota // the job ran, or never will
	nodeBusy
	atLimit
	// perhapsAtLimit is also what Slurm says of a job that is too large, or when its controller is down.
	perhapsAtLimit
)

// notAllocated begins srun's last words when a job got no node. Nothing has run then, so it is safe to try again.
const notAllocated = `Unable to allocate resources: `

var (
	busyMessage = regexp.MustCompile(notAllocated + `(Requested nodes are busy|Immediate execution impossible|Job can not start immediately|Required node not available)`)
	// The limits are QOSMaxSubmitJobPerUserLimit, QOSGrpSubmitJobsLimit, AssocMaxSubmitJobLimit, AssocGrpSubmitJobsLimit
	// and MaxSubmitJobsPerAccount. The other two messages come from a controller that has MaxJobCount jobs.
	limitMessage = regexp.MustCompile(`error: \w*(Max|Grp)SubmitJob|` + notAllocated + `(Resource temporarily unavailable|Unable to create job record)`)
	// Slurm 22.05's srun asks a full controller again for a minute, and then ends with no further word than this.
	fullMessage = regexp.MustCompile(`error: Slurm (controller not responding|job queue full|temporarily unable to accept job), sleeping and retrying\.?\s*$`)
	// otherLimit names a rule on a job's size or time, as QOSMaxWallDurationPerJobLimit and QOSMinGRES do.
	otherLimit   = regexp.MustCompile(`error: (QOS|Assoc|Max)\w+`)
	vagueMessage = regexp.MustCompile(notAllocated + `(Job violates accounting/QOS policy|Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted)`)
)

// refusalIn reads the standard error of an srun that gave no answer.
func refusalIn(stderr string) refusal {
	switch {
	case busyMessage.MatchString(stderr):
		return nodeBusy
	case limitMessage.MatchString(stderr), fullMessage.MatchString(stderr):
		return atLimit
	case vagueMessage.MatchString(stderr) && !otherLimit.MatchString(stderr):
		return perhapsAtLimit
	}
	return notRefused
}
