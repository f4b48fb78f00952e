package builder

import "ncclbuild/internal/base/fault"

// ExitStatus says what sort of failure an error is. The commands exit with it.
type ExitStatus int

// The sorts of failure.
const (
	Done     = ExitStatus(fault.Done)         // there is no error
	Failed   = ExitStatus(fault.StatusFailed) // the work failed, or a check found a fault
	BadInput = ExitStatus(fault.StatusUsage)  // the request, or a file that it names, is wrong
	Unable   = ExitStatus(fault.StatusUnable) // this machine cannot do it, which was found before compiling
)

// StatusOf returns the sort of any error from this module.
func StatusOf(err error) ExitStatus { return ExitStatus(fault.StatusOf(err)) }

// FixOf returns what the user can do about any error from this module, or "" if there is no error.
func FixOf(err error) string {
	if err == nil {
		return ""
	}
	return fault.FixOf(err)
}
