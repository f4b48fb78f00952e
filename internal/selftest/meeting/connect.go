package meeting

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

const (
	handshakeTime = 10 * time.Second
	retryPause    = 250 * time.Millisecond
)

// Lead accepts the other tasks until ctx ends, and calls arrived for each in a goroutine of its own. It returns once it listens.
func (j *Job) Lead(ctx context.Context, arrived func(net.Conn)) error {
	k, err := j.key()
	if err != nil {
		return err
	}
	var host string
	if j.allHere {
		host = loopback
	}
	var listener net.Listener
	for _, port := range k.ports {
		if listener, err = net.Listen("tcp", net.JoinHostPort(host, port)); err == nil {
			break
		}
	}
	if err != nil {
		return fault.Unable("task 0 cannot listen for the others on any of the ports %s: %w", strings.Join(k.ports, ", "), err).Fix("run the test again, which picks other ports")
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	// The notice is only one more way to find this host, so it need not be written.
	if !j.allHere && k.notice != "" && os.MkdirAll(filepath.Dir(k.notice), 0o700) == nil {
		_ = files.Write(k.notice, []byte(strings.Join(OwnAddresses(), "\n")))
		j.notice = k.notice
	}
	go func() {
		for ctx.Err() == nil {
			plain, err := listener.Accept()
			if err != nil {
				time.Sleep(retryPause) // strangers may have taken every file descriptor for a moment
				continue
			}
			go func() {
				if conn := tls.Server(plain, k.tls); shakeHands(ctx, conn) == nil {
					arrived(conn)
				}
			}()
		}
	}()
	return nil
}

// Close removes what Lead has left in the home folder.
func (j *Job) Close() {
	if j.notice != "" {
		_ = os.Remove(j.notice)
	}
}

func shakeHands(ctx context.Context, conn *tls.Conn) error {
	ctx, stop := context.WithTimeout(ctx, handshakeTime)
	defer stop()
	err := conn.HandshakeContext(ctx)
	if err != nil {
		_ = conn.NetConn().Close()
	}
	return err
}

// OwnAddresses lists those at which other machines may reach this one.
func OwnAddresses() (list []string) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, isIP := address.(*net.IPNet); isIP && network.IP.IsGlobalUnicast() {
			list = append(list, network.IP.String())
		}
	}
	return list
}

// ErrNoLeader means that Join gave up.
var ErrNoLeader = errors.New("task 0 did not answer")

// Join connects to task 0. Until ctx ends, it tries each port of each address that may be the leader's, each by itself.
func (j *Job) Join(ctx context.Context) (net.Conn, error) {
	k, err := j.key()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	var attempts sync.WaitGroup
	defer attempts.Wait()
	defer stop()
	connected := make(chan net.Conn)
	var tried []string
	for {
		announced, _ := files.Read(k.notice)
		for _, host := range slices.Concat(j.leaders, strings.Fields(string(announced))) {
			if slices.Contains(tried, host) {
				continue
			}
			tried = append(tried, host)
			for _, port := range k.ports {
				attempts.Go(func() { keepTrying(ctx, net.JoinHostPort(host, port), k.tls, connected) })
			}
		}
		select {
		case conn := <-connected:
			return conn, nil
		case <-ctx.Done():
			return nil, ErrNoLeader
		case <-time.After(retryPause):
		}
	}
}

func keepTrying(ctx context.Context, address string, config *tls.Config, connected chan<- net.Conn) {
	for pause := retryPause; ctx.Err() == nil; pause = min(2*pause, 8*retryPause) {
		if plain, err := (&net.Dialer{Timeout: handshakeTime}).DialContext(ctx, "tcp", address); err == nil {
			if conn := tls.Client(plain, config); shakeHands(ctx, conn) == nil {
				select {
				case connected <- conn:
				case <-ctx.Done(): // the leader has several addresses, and another was quicker
					_ = conn.Close()
				}
				return
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
