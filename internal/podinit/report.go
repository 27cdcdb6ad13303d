package podinit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pause"
)

// The entries of the health report. Start is there while the servers must wait;
// Isolation and Volume once something is known of them.
const (
	CheckStart     = "start"
	CheckIsolation = "isolation"
	CheckVolume    = "volume"
)

// Reasons in the health report.
const (
	ReasonStarting            = "Starting"
	ReasonVolumeNotWritable   = "VolumeNotWritable"
	ReasonVolumeFull          = "VolumeFull"
	ReasonVolumeInUse         = "VolumeInUse"
	ReasonNotIsolated         = "NetworkPolicyNotEnforced"
	ReasonSnapshotUnavailable = "SnapshotUnavailable"
	ReasonSetupFailed         = "SetupFailed"
)

const (
	watchEvery = 2 * time.Second
	// roundsPerLook spaces out the looks of an isolated pod, as each is a denial that a network plugin may log.
	roundsPerLook = 30
)

// watch reports on the volume and the network for as long as the servers run.
func (i *Init) watch(ctx context.Context) {
	for round := 1; ctx.Err() == nil; round++ {
		if i.verdict != isolated || round%roundsPerLook == 0 {
			if latest := i.look(ctx); latest != unknown {
				i.verdict = latest
			}
		}
		i.status.Set(health.Report{Servers: append(i.isolationReport(), i.volumeReport())})
		pause.For(ctx, watchEvery)
	}
}

func (i *Init) isolationReport() []health.Server {
	switch i.verdict {
	case isolated:
		return []health.Server{{Name: CheckIsolation, Ready: true}}
	case open:
		return []health.Server{{Name: CheckIsolation, Reason: ReasonNotIsolated, Message: errNotIsolated.Error()}}
	default:
		return nil
	}
}

func (i *Init) volumeReport() health.Server {
	data := filepath.Join(i.Volume, DataDir)
	if err := unix.Access(data, unix.W_OK); err != nil {
		return health.Server{Name: CheckVolume, Reason: ReasonVolumeNotWritable, Message: fmt.Sprintf("user %d cannot write PLUGIN_DATA: %v", os.Getuid(), err)}
	}
	// File systems that count no blocks or no files report a total of zero.
	var space unix.Statfs_t
	if unix.Statfs(data, &space) == nil && (space.Blocks > 0 && space.Bavail == 0 || space.Files > 0 && space.Ffree == 0) {
		return health.Server{Name: CheckVolume, Reason: ReasonVolumeFull, Message: "the data volume is full; raise spec.storage.size, or free some space"}
	}
	return health.Server{Name: CheckVolume, Ready: true}
}
