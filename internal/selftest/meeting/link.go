package meeting

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// ErrSilent and ErrGone are how a link ends when its other end does not say goodbye.
var (
	ErrSilent = errors.New("fell silent")
	ErrGone   = errors.New("ended without a result")
)

// Link carries messages of one type both ways. Each end also sends signs of life, so a node that has died or been cut off is
// noticed while the test itself may still be waiting for it.
type Link[Message any] struct {
	conn    net.Conn
	silence time.Duration
	decoder *json.Decoder
	sending sync.Mutex
}

// NewLink returns a link whose other end may be silent for that long.
func NewLink[Message any](conn net.Conn, silence time.Duration) *Link[Message] {
	l := &Link[Message]{conn: conn, silence: silence, decoder: json.NewDecoder(conn)}
	go func() {
		for l.send(nil) == nil {
			time.Sleep(min(silence/5, time.Second))
		}
	}()
	return l
}

func (l *Link[Message]) send(m *Message) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	_ = l.conn.SetWriteDeadline(time.Now().Add(l.silence))
	return json.NewEncoder(l.conn).Encode(m)
}

// Send returns no error, since Receive tells when the link has broken.
func (l *Link[Message]) Send(m Message) { _ = l.send(&m) }

// Receive waits for the next message. Its errors are ErrSilent and ErrGone.
func (l *Link[Message]) Receive() (Message, error) {
	for {
		var m *Message
		_ = l.conn.SetReadDeadline(time.Now().Add(l.silence))
		switch err := l.decoder.Decode(&m); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return *new(Message), ErrSilent
		case err != nil:
			return *new(Message), ErrGone
		case m != nil:
			return *m, nil
		}
	}
}

// Close ends the link.
func (l *Link[Message]) Close() { _ = l.conn.Close() }
