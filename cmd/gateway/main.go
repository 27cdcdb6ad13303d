// Command gateway serves one catalog to agents. It reads its routes and credentials from one Secret.
// As "gateway proxy" it is a namespace's egress proxy instead.
//
// Remote servers are reached through the proxy of HTTPS_PROXY, HTTP_PROXY and NO_PROXY. PLUGDOCK_CA may hold PEM
// certificates to trust beside the public ones. The OTEL_* variables say where traces and audit records go.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/gateway"
	"github.com/plugdock/plugdock/internal/gateway/audit"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/telemetry"
	"github.com/plugdock/plugdock/internal/tuning"
)

const (
	// serviceDelay is how long a Service may go on sending connections to a pod that is stopping.
	serviceDelay = 5 * time.Second
	// lastWriteTimeout is how long the last answers and files may take to be written.
	lastWriteTimeout = 3 * time.Second
	// lastExportTimeout is for the records and spans that are still queued then.
	lastExportTimeout = 3 * time.Second
	// deadClientTimeout ends the connections of a client that has vanished.
	deadClientTimeout = time.Minute
)

type options struct {
	namespace, secret, configFile string
	listen, adminListen, cacheDir string
	service, tlsDir               string
	grace                         time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.namespace, "namespace", "", "namespace of the routes Secret")
	flag.StringVar(&o.secret, "secret", "", "name of the routes Secret")
	flag.StringVar(&o.configFile, "config-file", "", "read the routes once from this file, in place of a Secret")
	flag.StringVar(&o.tlsDir, "tls-dir", "", "with --config-file, the folder with the gateway's certificate")
	flag.StringVar(&o.listen, "listen", ":7741", "address for agents")
	flag.StringVar(&o.adminListen, "admin-listen", ":7742", "address for probes, metrics and the health report")
	flag.StringVar(&o.cacheDir, "cache-dir", "", "folder for the plugins' files")
	flag.StringVar(&o.service, "service", "", "name of the Service that lists the gateway's replicas")
	flag.DurationVar(&o.grace, "grace", 25*time.Second, "how long calls may go on after SIGTERM")
	flag.Parse()

	// GOMEMLIMIT is the container's limit, which Go may overshoot by a few large messages before it has collected.
	debug.SetMemoryLimit(debug.SetMemoryLimit(-1) / 4 * 3)

	log := audit.NewLog(fastio.NewPipe(os.Stderr))
	slog.SetDefault(log) // net/http logs failed handshakes there.
	// klog must have its logger before any goroutine uses a Kubernetes client.
	klog.SetSlogLogger(log)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	var err error
	if flag.Arg(0) == "proxy" {
		err = runProxy(ctx, flag.Args()[1:], log)
	} else {
		err = run(ctx, o, log)
	}
	stop()
	if err != nil {
		log.Error("the gateway stopped", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, log *slog.Logger) error {
	if o.cacheDir == "" || o.configFile == "" && (o.namespace == "" || o.secret == "") {
		return errors.New("give --cache-dir, and either --namespace and --secret or --config-file")
	}
	cache, err := snapshot.OpenStore(o.cacheDir)
	if err != nil {
		return err
	}
	outbound, err := remote.NewOutbound(os.Getenv("PLUGDOCK_CA"))
	if err != nil {
		return err
	}
	credentials := pki.FromDir(o.tlsDir)
	if o.configFile == "" {
		credentials = new(pki.Credentials)
	}
	pod, _ := os.Hostname()
	exporters, err := telemetry.Start(ctx, telemetry.Options{Service: "plugdock-gateway", Namespace: o.namespace, Pod: pod, Roots: outbound.Roots, Log: log})
	if err != nil {
		return err
	}
	defer exporters.Close(lastExportTimeout)
	export := audit.Export{Tracer: exporters.Tracer, Records: exporters.Records}
	gw := gateway.New(gateway.Options{Export: export, Credentials: credentials, Cache: cache, Outbound: outbound, Log: log})
	agents, admin := newServer(o.listen, gw.RequireTLS(gw.Handler())), newServer(o.adminListen, gw.AdminHandler())

	// A gateway that drains still follows its routes, its rules and its replicas.
	terminated := ctx.Done()
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	go tuning.FollowLoad(ctx)
	group.Go(func() error { return serve(ctx, agents, credentials) })
	group.Go(func() error { return serve(ctx, admin, credentials) })
	group.Go(func() error {
		if o.configFile != "" {
			return readConfig(o.configFile, gw.Apply)
		}
		return watchSecret(ctx, o.namespace, o.secret, log, credentials, func(data map[string][]byte) error {
			return decodeConfig(data[config.SecretKey], gw.Apply)
		})
	})
	var delay time.Duration
	if o.service != "" {
		delay = serviceDelay
		group.Go(func() error { return watchReplicas(ctx, o.namespace, o.service, o.listen, gw.SetEndpoints) })
	}
	group.Go(func() error {
		defer stop()
		select {
		case <-terminated:
		case <-ctx.Done():
		}
		shutdown := func(wait time.Duration) {
			ctx, cancel := context.WithTimeout(ctx, wait)
			defer cancel()
			_ = agents.Shutdown(ctx)
		}
		grace, cancel := context.WithTimeout(ctx, o.grace)
		defer cancel()
		gw.Drain(grace, delay, func() { shutdown(0) })
		gw.Close()
		shutdown(lastWriteTimeout)
		return errors.Join(admin.Close(), agents.Close())
	})
	return group.Wait()
}

func newServer(address string, handler http.Handler) *http.Server {
	return &http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute}
}

func serve(ctx context.Context, server *http.Server, credentials *pki.Credentials) error {
	listener, err := gateway.Listen(ctx, server.Addr, deadClientTimeout)
	if err != nil {
		return err
	}
	if err := server.Serve(pki.Listen(fastio.Listener(listener), credentials)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func readConfig(file string, apply func(config.Config)) error {
	encoded, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return decodeConfig(encoded, apply)
}

func decodeConfig(encoded []byte, apply func(config.Config)) error {
	cfg, err := config.Decode(encoded)
	if err != nil {
		return err
	}
	apply(cfg)
	return nil
}
