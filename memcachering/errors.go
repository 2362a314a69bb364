package memcachering

import (
	"errors"
	"fmt"

	"github.com/hashring/hashring"
)

// ErrServerDown reports that a client from [Selector.NewClient] did not send a request,
// because [Selector.WatchServers] found its server down. Match it with [errors.Is].
var ErrServerDown = errors.New("memcachering: server is down")

func newInvalidError(format string, args ...any) error {
	return fmt.Errorf("%w: memcachering: %w", hashring.ErrInvalid, fmt.Errorf(format, args...))
}
