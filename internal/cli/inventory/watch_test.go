package inventory

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/test/must"
)

func TestPluginsAreListedOnlyWhileNoWatchRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx, scheme := NewWithT(t), t.Context(), runtime.NewScheme()
		must.Do(v1alpha1.AddToScheme(scheme))
		plugin := func(name string) *v1alpha1.AgentPlugin {
			return &v1alpha1.AgentPlugin{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}}
		}
		var lists, watches int
		var listErr, watchErr error
		var events watch.Interface
		cluster := &kube.Cluster{Namespace: "a", WithWatch: fake.NewClientBuilder().WithScheme(scheme).WithObjects(plugin("old")).WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				lists++
				return errors.Join(listErr, c.List(ctx, list, options...))
			},
			Watch: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
				watches++
				events = must.Get(c.Watch(ctx, list, options...))
				return events, watchErr
			},
		}).Build()}
		var w pluginWatch
		read := func() (names []string, err error) {
			synctest.Wait()
			plugins, err := w.read(ctx, cluster)
			for _, p := range plugins {
				names = append(names, p.Name)
			}
			return names, err
		}

		g.Expect(read()).To(HaveExactElements("old"))
		must.Do(errors.Join(cluster.Create(ctx, plugin("z")), cluster.Create(ctx, plugin("b")), cluster.Delete(ctx, plugin("old"))))
		for range 3 {
			time.Sleep(watchIdleTimeout / 2)
			g.Expect(read()).To(HaveExactElements("b", "z"))
		}
		g.Expect(lists).To(Equal(1))

		events.Stop()
		listErr = errors.New("away")
		g.Expect(read()).Error().To(MatchError("away"), "a watch that has ended leaves no stale list")
		listErr = nil
		g.Expect(read()).To(HaveLen(2))

		time.Sleep(2 * watchIdleTimeout)
		g.Expect(events.ResultChan()).To(BeClosed(), "nobody reads")
		lists, watches, watchErr = 0, 0, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
		g.Expect(read()).To(HaveLen(2))
		g.Expect(read()).To(HaveLen(2))
		g.Expect([]int{lists, watches}).To(Equal([]int{2, 1}))
	})
}
