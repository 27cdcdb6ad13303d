package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/kube"
)

// Draft is an AgentPlugin that is not written yet, with the objects that it needs.
type Draft struct {
	Plan
	Plugin *v1alpha1.AgentPlugin

	cluster *kube.Cluster
	// live is nil on a first install.
	live *v1alpha1.AgentPlugin
	// secrets are the values to add to the plugin's Secret.
	secrets map[string][]byte
	// keys are those of the Secrets in spec.variables.envFrom. unknownKeys is set if one of --env-from cannot be read.
	keys        map[string]bool
	unknownKeys bool
}

// Offline drafts a first install, with no cluster.
func (p Plan) Offline(namespace string) *Draft {
	d := &Draft{Plan: p, secrets: map[string][]byte{}, keys: map[string]bool{}, Plugin: &v1alpha1.AgentPlugin{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "AgentPlugin"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: p.Name},
		Spec:       v1alpha1.AgentPluginSpec{Source: p.Source, PluginSettings: v1alpha1.PluginSettings{ValidationPolicy: p.Policy}},
	}}
	d.setPlainURL()
	return d
}

// Draft drafts a new plugin, or changes the source of the one that exists and leaves its other settings.
func (p Plan) Draft(ctx context.Context, cluster *kube.Cluster) (*Draft, error) {
	d, live := p.Offline(cluster.Namespace), &v1alpha1.AgentPlugin{}
	d.cluster = cluster
	err := cluster.Get(ctx, cluster.Key(p.Name), live)
	if apierrors.IsNotFound(err) {
		return d, nil
	} else if err == nil {
		err = p.checkUpdatable(live)
	}
	if err != nil {
		return nil, err
	}
	d.live, d.Plugin = live, live.DeepCopy()
	d.Plugin.Spec.ValidationPolicy = cmp.Or(p.Policy, live.Spec.ValidationPolicy)
	d.Plugin.Spec.Source, err = p.mergeSource(live.Spec.Source)
	d.setPlainURL()
	return d, err
}

// setPlainURL writes an MCP URL that is plain HTTP where such a one is allowed.
func (d *Draft) setPlainURL() {
	if d.server != nil && strings.HasPrefix(d.server.URL, "http://") {
		d.settings(serverName).URL = d.server.URL
	} else if d.server != nil && strings.HasPrefix(d.Plugin.Spec.Server(serverName).URL, "http://") {
		d.settings(serverName).URL = ""
	}
}

// settings returns a server's entry in spec.servers, which it adds if need be.
func (d *Draft) settings(name string) *v1alpha1.ServerSettings {
	servers := &d.Plugin.Spec.Servers
	at := slices.IndexFunc(*servers, func(s v1alpha1.ServerSettings) bool { return s.Name == name })
	if at < 0 {
		at, *servers = len(*servers), append(*servers, v1alpha1.ServerSettings{Name: name})
	}
	return &(*servers)[at]
}

// Objects returns what to print, which is never the Secret.
func (d *Draft) Objects() []runtime.Object {
	if d.upload == nil {
		return []runtime.Object{d.Plugin}
	}
	d.upload.ConfigMap.Namespace = d.Plugin.Namespace
	return []runtime.Object{d.upload.ConfigMap, d.Plugin}
}

// Apply writes the plugin, after the objects that it needs.
func (d *Draft) Apply(ctx context.Context) (created bool, err error) {
	write := func(c client.Client, plugin *v1alpha1.AgentPlugin) error {
		if d.live == nil {
			return c.Create(ctx, plugin)
		}
		requestReconcile(&plugin.ObjectMeta)
		return c.Patch(ctx, plugin, client.MergeFrom(d.live))
	}
	// A plugin that the API server refuses must leave no Secret behind, and change none.
	if len(d.secrets) > 0 {
		if err := write(client.NewDryRunClient(d.cluster), d.Plugin.DeepCopy()); err != nil {
			return false, err
		}
	}
	if err := d.writeParts(ctx); err != nil {
		return false, err
	}
	if err := write(d.cluster, d.Plugin); err != nil || d.live != nil {
		return false, err
	}
	// The parts get their owner reference only now that the plugin has a UID.
	return true, d.writeParts(ctx)
}

func (p Plan) checkUpdatable(plugin *v1alpha1.AgentPlugin) error {
	switch {
	case !plugin.DeletionTimestamp.IsZero():
		return fmt.Errorf("plugin %s is being deleted; try again once it is gone", plugin.Name)
	case Location(&plugin.Spec.Source) != Location(&p.Source) && !p.Replace:
		return fmt.Errorf("a plugin named %s is installed from another source (%s); choose another --name, or pass --replace to give its data and credentials to the new source",
			plugin.Name, inventory.Source(&plugin.Spec.Source))
	}
	return cmp.Or(CheckUnowned(plugin), checkNotSuspended(plugin))
}

// CheckUnowned refuses a plugin whose controller would undo a change.
func CheckUnowned(plugin *v1alpha1.AgentPlugin) error {
	if owner := metav1.GetControllerOf(plugin); owner != nil {
		return fmt.Errorf("plugin %s belongs to %s %s, which would undo this; change that, or its source, instead", plugin.Name, owner.Kind, owner.Name)
	}
	return nil
}

// mergeSource keeps the credentials and connection settings of a source that only changes its version.
func (p Plan) mergeSource(old v1alpha1.Source) (wanted v1alpha1.Source, err error) {
	wanted = p.Source
	wanted.Interval = old.Interval
	if Location(&old) != Location(&wanted) {
		return wanted, nil
	}
	if !p.listed {
		wanted.MarketplaceEntry = old.MarketplaceEntry
	}
	switch {
	case wanted.Git != nil:
		git := *old.Git
		git.URL, git.SecretRef = wanted.Git.URL, cmp.Or(wanted.Git.SecretRef, git.SecretRef)
		if wanted.Git.Ref != "" || p.pinned {
			git.Ref = wanted.Git.Ref
		}
		wanted.Git = &git
	case wanted.OCI != nil:
		oci := *old.OCI
		oci.Image, oci.SecretRef, oci.Insecure = wanted.OCI.Image, cmp.Or(wanted.OCI.SecretRef, oci.SecretRef), wanted.OCI.Insecure || oci.Insecure
		wanted.OCI = &oci
	case wanted.Inline != nil:
		wanted.Inline, err = mergeInline(&old, &wanted, p.Args == nil)
	}
	return wanted, err
}

// writeParts writes a local folder's ConfigMap and the Secret of values.
func (d *Draft) writeParts(ctx context.Context) error {
	if d.upload != nil {
		live := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: d.Plugin.Namespace, Name: d.upload.ConfigMap.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, d.cluster, live, func() error {
			var inUse []corev1.KeyToPath
			if d.live != nil && d.live.Spec.Source.Volume != nil && d.live.Spec.Source.Volume.ConfigMap != nil {
				inUse = d.live.Spec.Source.Volume.ConfigMap.Items
			}
			d.upload.replace(live, inUse)
			return d.own(v1alpha1.KindConfigMap, live)
		})
		if err != nil {
			return err
		}
	}
	if len(d.secrets) == 0 {
		return nil
	}
	live := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: d.Plugin.Namespace, Name: SecretName(d.Name)}}
	_, err := controllerutil.CreateOrUpdate(ctx, d.cluster, live, func() error {
		// A new plugin gets none of the values of an earlier one.
		if live.Data == nil || d.live == nil {
			live.Data = map[string][]byte{}
		}
		maps.Copy(live.Data, d.secrets)
		// One that the user created for this plugin, as --dry-run says to, stays theirs.
		if live.ResourceVersion != "" && live.Labels[v1alpha1.LabelManagedBy] != kube.FieldOwner && d.live != nil && UsesSecret(d.live) {
			return nil
		}
		return d.own(v1alpha1.KindSecret, live)
	})
	return err
}

// own makes the plugin an object's owner once the plugin exists. It refuses an object that install has not created.
func (d *Draft) own(kind string, object client.Object) error {
	if object.GetResourceVersion() == "" {
		object.SetLabels(map[string]string{v1alpha1.LabelManagedBy: kube.FieldOwner})
	} else if object.GetLabels()[v1alpha1.LabelManagedBy] != kube.FieldOwner {
		return fmt.Errorf("the %s %s is not from plugdock install, and would be overwritten; choose another --name", kind, object.GetName())
	}
	if object.SetOwnerReferences(nil); d.Plugin.UID == "" {
		return nil
	}
	return controllerutil.SetOwnerReference(d.Plugin, object, d.cluster.Scheme())
}

// UsesSecret reports whether one of the plugin's variables is in the Secret that SecretName names.
func UsesSecret(plugin *v1alpha1.AgentPlugin) bool {
	return slices.ContainsFunc(plugin.Spec.Variables.Env, func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil && v.ValueFrom.SecretKeyRef.Name == SecretName(plugin.Name)
	})
}
