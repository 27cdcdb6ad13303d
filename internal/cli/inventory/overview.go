package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/cli/kube"
)

const (
	parallelCatalogs = 8
	catalogTimeout   = 10 * time.Second
)

// Overview describes what is installed in a namespace, or in all namespaces.
type Overview struct {
	Context, Namespace string
	Plugins            []Plugin
	Sets               []Set
	Catalogs           []Catalog
	// Notes say what could not be read.
	Notes []string
}

// Collector makes one Overview after another, and keeps its watch and its port-forwards open in between.
type Collector struct {
	Cluster  *kube.Cluster
	plugins  pluginWatch
	catalogs map[client.ObjectKey]*catalogReader
}

// Collect reads the resources, and what each catalog serves. It does without what the user may not read, except plugins.
func (s *Collector) Collect(ctx context.Context) (Overview, error) {
	overview := Overview{Context: s.Cluster.Context, Namespace: s.Cluster.Namespace}
	resources, err := s.plugins.read(ctx, s.Cluster)
	if err != nil {
		return Overview{}, kube.Explain(err)
	}
	catalogs, catalogsErr := s.Cluster.Catalogs(ctx)
	var sets v1alpha1.AgentPluginSetList
	for _, err := range []error{catalogsErr, s.Cluster.List(ctx, &sets, client.InNamespace(s.Cluster.Namespace))} {
		if apierrors.IsForbidden(err) {
			overview.Notes = append(overview.Notes, err.Error())
		} else if err != nil {
			return Overview{}, kube.Explain(err)
		}
	}
	for _, resource := range resources {
		overview.Plugins = append(overview.Plugins, Describe(resource, catalogs))
	}
	for i := range sets.Items {
		overview.Sets = append(overview.Sets, DescribeSet(&sets.Items[i]))
	}
	for i, reader := range s.readCatalogs(ctx, catalogs) {
		c := Catalog{Namespace: reader.key.Namespace, Name: reader.key.Name, Resource: &catalogs[i], Gateway: reader.gateway, Served: reader.served}
		switch spec := &c.Resource.Spec; {
		case reader.err != nil:
			c.Partial = true
			overview.Notes = append(overview.Notes, fmt.Sprintf("The tools of catalog %s are not shown: %v", reader.key, kube.Explain(reader.err)))
		case !c.Gateway.Admin && (spec.Access != nil || len(spec.Tools.Allow)+len(spec.Tools.Deny) > 0):
			c.Partial = true
			overview.Notes = append(overview.Notes, fmt.Sprintf("Catalog %s is shown as its token sees it, since you may not read its routes Secret.", reader.key))
		}
		overview.Catalogs = append(overview.Catalogs, c)
	}
	return overview, nil
}

func (s *Collector) readCatalogs(ctx context.Context, catalogs []v1alpha1.AgentCatalog) []*catalogReader {
	var readers []*catalogReader
	var group errgroup.Group
	group.SetLimit(parallelCatalogs)
	current := map[client.ObjectKey]*catalogReader{}
	for i := range catalogs {
		key := client.ObjectKeyFromObject(&catalogs[i])
		reader := cmp.Or(s.catalogs[key], &catalogReader{key: key})
		delete(s.catalogs, key)
		current[key], readers = reader, append(readers, reader)
		group.Go(func() error {
			reader.read(ctx, s.Cluster.In(key.Namespace))
			return nil
		})
	}
	for _, gone := range s.catalogs {
		gone.close()
	}
	s.catalogs = current
	_ = group.Wait()
	return readers
}

type catalogReader struct {
	key     client.ObjectKey
	gateway *kube.Gateway
	served  []GatewayPlugin
	etag    string
	err     error
}

func (r *catalogReader) read(ctx context.Context, cluster *kube.Cluster) {
	gatewayCtx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	if r.gateway != nil {
		if r.err = r.readGateway(gatewayCtx); r.err == nil {
			return
		}
		// The pod or the token may have been replaced.
		r.close()
	}
	if r.gateway, r.err = cluster.Gateway(gatewayCtx, r.key.Name); r.err == nil {
		if r.err = r.readGateway(gatewayCtx); r.err == nil {
			return
		}
		r.close()
	}
	r.served, r.etag = nil, ""
	document, _ := ReadDocument(ctx, cluster, r.key.Name)
	skills := map[string][]catalog.SkillEntry{}
	for _, skill := range document.Skills {
		skills[skill.Plugin] = append(skills[skill.Plugin], skill)
	}
	for _, plugin := range document.Plugins {
		r.served = append(r.served, GatewayPlugin{ID: plugin.ID, Skills: skills[plugin.ID]})
	}
}

func (r *catalogReader) readGateway(ctx context.Context) error {
	response, err := r.gateway.Get(ctx, catalog.PathPlugins, r.etag)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return nil
	}
	// Earlier overviews still hold the old list.
	r.served, r.etag = nil, ""
	if err := json.NewDecoder(response.Body).Decode(&r.served); err != nil {
		return err
	}
	r.etag = response.Header.Get("ETag")
	return nil
}

func (r *catalogReader) close() {
	if r.gateway != nil {
		r.gateway.Close()
		r.gateway = nil
	}
}
