package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// forward opens a port on loopback that leads to one of a pod. It outlives ctx, until stop is called.
func (c *Cluster) forward(ctx context.Context, pod string, remote int) (local uint16, stop func(), err error) {
	dialer, err := c.dialer(pod)
	if err != nil {
		return 0, nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(life, dialer,
		[]string{"127.0.0.1"}, []string{fmt.Sprint(":", remote)}, ready, io.Discard, io.Discard)
	if err == nil {
		go func() { ended <- forwarder.ForwardPorts() }()
		select {
		case <-ready:
		case err = <-ended:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	var ports []portforward.ForwardedPort
	if err == nil {
		ports, err = forwarder.GetPorts()
	}
	if err != nil {
		stop()
		return 0, nil, err
	}
	return ports[0].Local, stop, nil
}

// dialer tries WebSocket and then SPDY, as kubectl does.
func (c *Cluster) dialer(pod string) (httpstream.Dialer, error) {
	core, err := corev1client.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	url := core.RESTClient().Post().Namespace(c.Namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}
