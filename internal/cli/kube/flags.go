// Package kube connects the command line to a cluster as kubectl would, with the user's own rights.
package kube

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl has this provider built in
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// Flags are kubectl's flags for choosing a cluster, a user and a namespace.
type Flags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// BindFlags adds the flags to set.
func BindFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	f.overrides.ClusterDefaults = clientcmd.ClusterDefaults
	// With no kubeconfig, say so rather than try localhost:8080.
	f.overrides.ClusterDefaults.Server = ""
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description = "the namespace (default: the context's)"
	names.CurrentContext.Description = "the kubeconfig context (default: the current one)"
	clientcmd.BindOverrideFlags(&f.overrides, set, names)
	set.StringVar(&f.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "the kubeconfig file (default: $KUBECONFIG or ~/.kube/config)")
	return f
}

func (f *Flags) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides)
}

// ChosenNamespace is the value of --namespace, which may be empty.
func (f *Flags) ChosenNamespace() string { return f.overrides.Context.Namespace }

// Contexts lists the kubeconfig's contexts.
func (f *Flags) Contexts() []string {
	raw, _ := f.kubeconfig().RawConfig()
	return slices.Collect(maps.Keys(raw.Contexts))
}

// Connect reads the kubeconfig. It sends no request yet.
func (f *Flags) Connect() (*Cluster, error) {
	kubeconfig := f.kubeconfig()
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	}
	if err != nil {
		return nil, withHint(err, "Check the kubeconfig with: kubectl config get-contexts")
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.UserAgent = FieldOwner
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return unreachableMarker{next} })

	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), networkingv1.AddToScheme(scheme), storagev1.AddToScheme(scheme),
		v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	raw, _ := kubeconfig.RawConfig()
	return &Cluster{WithWatch: c, Namespace: namespace, Context: cmp.Or(f.overrides.CurrentContext, raw.CurrentContext), config: config, core: core}, err
}
