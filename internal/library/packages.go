package library

import (
	"bufio"
	"os"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/packages"
	"ncclbuild/internal/base/text"
)

// refusePackage fails for a deb or an rpm, which only the system's package manager installs.
func refusePackage(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	quoted := text.Quote(path)
	switch packages.Detect(bufio.NewReader(f)) {
	case packages.Deb:
		return fault.Usage("%s is a Debian package, which ncclbuild does not unpack", path).
			Fix("install it with `sudo dpkg -i %s`, or unpack it with `dpkg-deb -x %[1]s nccl` and give the folder nccl/usr", quoted)
	case packages.RPM:
		return fault.Usage("%s is an RPM package, which ncclbuild does not unpack", path).
			Fix("install it with `sudo rpm -U --nosignature %s`, or unpack it with `mkdir nccl && rpm2archive - <%[1]s | tar -xzC nccl` and give the folder nccl/usr", quoted)
	}
	return nil
}
