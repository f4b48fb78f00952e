package shim

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Slots limits how many compilers run at once, and so the memory that they take. It is a jobserver as GNU make knows it: a pipe with a
// byte for each free slot beyond the first. make takes one for each further recipe, and the shim for each further step of one compile.
type Slots struct{ read, write *os.File }

// slotsVariable holds a path of the pipe. make closes its own ends of it before it runs a compiler.
const slotsVariable = "_NCCLBUILD_SLOTS"

// mostSlots is as many bytes as the smallest pipe holds.
const mostSlots = 4096

// NewSlots returns that many slots.
func NewSlots(count int) (Slots, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return Slots{}, err
	}
	s := Slots{read, write}
	return s, s.Add(min(count, mostSlots) - 1)
}

// Add adds free slots.
func (s Slots) Add(count int) error {
	_, err := s.write.Write(bytes.Repeat([]byte{'+'}, count))
	return err
}

// Close closes the pipe.
func (s Slots) Close() error { return errors.Join(s.read.Close(), s.write.Close()) }

// Files returns the files that the guard must inherit as its descriptors 3 and 4.
func (s Slots) Files() []*os.File { return []*os.File{s.read, s.write} }

// Variables returns what tells make and the shim of the slots. Every make from 3.81 knows this name of the option.
func (s Slots) Variables() []string {
	self, _ := os.Readlink("/proc/self")
	return []string{"MAKEFLAGS= -j --jobserver-fds=3,4", fmt.Sprintf("%s=/proc/%s/fd/%d", slotsVariable, self, s.read.Fd())}
}

// inheritedSlots returns the guard's ends of the pipe, if it has any.
func inheritedSlots() []*os.File {
	if os.Getenv(slotsVariable) == "" {
		return nil
	}
	return []*os.File{os.NewFile(3, "slots"), os.NewFile(4, "slots")}
}

// spareSlots are those that a compile has beyond the one in which make started it.
type spareSlots struct {
	pipe int // negative if there is none, and then no slot is ever free
	held int
}

func openSpareSlots() *spareSlots {
	pipe, _ := syscall.Open(os.Getenv(slotsVariable), syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	return &spareSlots{pipe: pipe}
}

// has reports whether that many are held, after taking one if it is needed and free.
func (s *spareSlots) has(count int) bool {
	if s.held < count {
		if n, _ := syscall.Read(s.pipe, make([]byte, 1)); n == 1 {
			s.held++
		}
	}
	return s.held >= count
}

// keep gives back all but that many.
func (s *spareSlots) keep(count int) {
	for ; s.held > max(count, 0); s.held-- {
		_, _ = syscall.Write(s.pipe, []byte{'+'})
	}
}

func (s *spareSlots) close() {
	s.keep(0)
	_ = syscall.Close(s.pipe)
}
