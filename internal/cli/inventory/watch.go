package inventory

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
)

// watchIdleTimeout ends a watch that nobody reads.
const watchIdleTimeout = 15 * time.Second

// pluginWatch keeps a list of AgentPlugins current, since listing a thousand takes most of a second. Unlike an informer it
// never retries by itself: once its watch ends, the next read lists again, and so has the API server's present state or its error.
type pluginWatch struct {
	forbidden bool
	idle      *time.Timer

	mu sync.Mutex
	// current is nil while no watch runs.
	current map[client.ObjectKey]*v1alpha1.AgentPlugin
}

// read returns the plugins by namespace and name. It is not called twice at a time.
func (w *pluginWatch) read(ctx context.Context, cluster *kube.Cluster) ([]*v1alpha1.AgentPlugin, error) {
	w.mu.Lock()
	plugins, watching := slices.Collect(maps.Values(w.current)), w.current != nil
	w.mu.Unlock()
	if watching {
		w.idle.Reset(watchIdleTimeout)
	} else {
		var list v1alpha1.AgentPluginList
		if err := cluster.List(ctx, &list, client.InNamespace(cluster.Namespace)); err != nil {
			return nil, err
		}
		for i := range list.Items {
			plugins = append(plugins, &list.Items[i])
		}
		if !w.forbidden {
			w.forbidden = apierrors.IsForbidden(w.start(ctx, cluster, plugins, list.ResourceVersion))
		}
	}
	slices.SortFunc(plugins, kube.ComparePlugins)
	return plugins, nil
}

func (w *pluginWatch) start(ctx context.Context, cluster *kube.Cluster, listed []*v1alpha1.AgentPlugin, version string) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.idle = time.AfterFunc(watchIdleTimeout, stop)
	events, err := cluster.Watch(ctx, &v1alpha1.AgentPluginList{}, &client.ListOptions{Namespace: cluster.Namespace, Raw: &metav1.ListOptions{ResourceVersion: version}})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, events.Stop)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = map[client.ObjectKey]*v1alpha1.AgentPlugin{}
	for _, plugin := range listed {
		w.current[client.ObjectKeyFromObject(plugin)] = plugin
	}
	go func() {
		defer stop()
		w.follow(events)
	}()
	return nil
}

func (w *pluginWatch) follow(events watch.Interface) {
	for event := range events.ResultChan() {
		plugin, ok := event.Object.(*v1alpha1.AgentPlugin)
		if !ok { // It is an error.
			break
		}
		w.mu.Lock()
		if key := client.ObjectKeyFromObject(plugin); event.Type == watch.Deleted {
			delete(w.current, key)
		} else {
			w.current[key] = plugin
		}
		w.mu.Unlock()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = nil
}
