package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/webhook"
)

// webhookCommand serves the webhook that injects the sidecar. It has its own Deployment, so that agents start while the manager is down.
func webhookCommand(ctx context.Context) error {
	var certificate webhook.Certificate
	var injector webhook.Webhook
	flags := flag.NewFlagSet("manager webhook", flag.ExitOnError)
	listen := flags.String("listen", ":9443", "address of the webhook and its probe")
	flags.StringVar(&certificate.Secret.Namespace, "namespace", "", "namespace of the webhook's Service and Secret")
	flags.StringVar(&certificate.Secret.Name, "name", "", "name of both")
	flags.StringVar(&certificate.Configuration, "configuration", "", "name of the MutatingWebhookConfiguration")
	sidecar := flags.String("sidecar", "{}", "the sidecar's image, imagePullPolicy, imagePullSecrets and resources, as JSON")
	if err := flags.Parse(os.Args[2:]); err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(*sidecar), &injector.Options); err != nil {
		return fmt.Errorf("--sidecar: %w", err)
	}
	if injector.Image == "" || certificate.Secret.Namespace == "" || certificate.Secret.Name == "" || certificate.Configuration == "" {
		return errors.New("give --namespace, --name, --configuration, and --sidecar with an image")
	}

	logAsJSON(slog.LevelInfo)
	cluster, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	if certificate.Client, err = client.New(cluster, client.Options{}); err != nil {
		return err
	}
	injector.Cluster = certificate.Client
	go certificate.Run(ctx)

	mux := injector.Routes(&certificate)
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	listener, err := tls.Listen("tcp", *listen, &tls.Config{GetCertificate: certificate.Get, NextProtos: []string{"h2", "http/1.1"}})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mux, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	return (&manager.Server{Name: "webhook", Server: server, Listener: listener}).Start(ctx)
}
