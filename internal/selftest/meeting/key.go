package meeting

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
)

// SecretVariable gives tasks their secret when they share no home folder.
const SecretVariable = "NCCLBUILD_SELFTEST_SECRET"

// SecretAdvice says how to set SecretVariable.
const SecretAdvice = "unless the nodes share your home folder, give every task the same " + SecretVariable + ", such as the output of `openssl rand -hex 16`"

const shortestSecret = 16

// sharedFolder holds the secret and the leaders' addresses. It is in the home folder, because the cache is often
// local to a node, or open to other users.
func (j *Job) sharedFolder() string {
	if home := j.env.Get("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local/state/ncclbuild")
	}
	return ""
}

func (j *Job) secret() (string, error) {
	if j.Secret != "" {
		return j.Secret, nil
	}
	// Open MPI gives each job 128 random bits, for networks that need a key. They come first, since it does not pass other variables on.
	if key := j.env.Get("OMPI_MCA_orte_precondition_transports"); j.Launcher == "mpirun" && len(key) >= shortestSecret {
		return key, nil
	}
	if given, isSet := j.env.Lookup(SecretVariable); isSet {
		if given = strings.TrimSpace(given); len(given) < shortestSecret {
			return "", fault.Usage("%s has fewer than %d characters, so it could be guessed", SecretVariable, shortestSecret).Fix("set it to the output of `openssl rand -hex 16`")
		}
		return given, nil
	}
	secret, err := storedSecret(j.sharedFolder())
	if err != nil {
		return "", fault.Unable("the tasks have no secret by which to know each other: %w", err).Fix(SecretAdvice)
	}
	return secret, nil
}

// storedSecret reads the user's secret. If there is none, the first of the tasks that try makes it.
func storedSecret(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("HOME is not set")
	}
	path := filepath.Join(dir, "selftest-secret")
	if !files.Exists(path) {
		staged := files.TempName(dir)
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(staged, []byte(rand.Text()), 0o600)); err != nil {
			return "", err
		}
		defer os.Remove(staged)
		if err := os.Link(staged, path); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	secret, err := files.Read(path)
	if info, _ := os.Stat(path); err == nil && (len(secret) < shortestSecret || info != nil && info.Mode()&0o077 != 0) {
		err = errors.New(path + " is too short or can be read by others; remove it")
	}
	return string(secret), err
}

// key is what the tasks of one job derive from their secret.
type key struct {
	tls   *tls.Config // for both ends
	ports []string    // of which the leader takes the first that is free
	// notice is the file in which the leader leaves its addresses, for a launcher that does not tell them.
	notice string
}

// The ports lie below those that Linux gives to outgoing connections.
const firstPort, portRange, portsToTry = 20000, 9000, 4

func (j *Job) key() (k key, _ error) {
	secret, err := j.secret()
	if err != nil {
		return k, err
	}
	derive := func(purpose string, size int) []byte {
		derived, _ := hkdf.Key(sha256.New, []byte(secret), []byte(j.id), "ncclbuild selftest 1 "+purpose, size)
		return derived
	}
	for i := range portsToTry {
		k.ports = append(k.ports, strconv.Itoa(firstPort+int(binary.BigEndian.Uint16(derive("port "+strconv.Itoa(i), 2)))%portRange))
	}
	// Two jobs of torchrun's can have one id, and it always names the leader.
	if dir := j.sharedFolder(); dir != "" && j.Launcher != "torchrun" {
		k.notice = filepath.Join(dir, "selftest-"+hex.EncodeToString(derive("notice", 8)))
	}
	private := ed25519.NewKeyFromSeed(derive("key", ed25519.SeedSize))
	public := private.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	k.tls = &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		// No authority and no name vouches for a peer. The handshake proves that it holds the key that is checked here.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer is not a task of this job")
			}
			return nil
		},
	}
	return k, err
}
