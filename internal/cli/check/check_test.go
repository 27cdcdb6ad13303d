package check

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/charts"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/podcheck"
	"github.com/plugdock/plugdock/test/must"
)

func is(status Status, text string) OmegaMatcher {
	return And(HaveField("Status", status), WithTransform(func(r Result) string { return r.Message + " " + r.Fix }, ContainSubstring(text)))
}

func TestValuesOverlayTheChartOrTheRelease(t *testing.T) {
	g := NewWithT(t)
	overlay := must.Get(ParseValues([]byte("{openshift: true, runtimes: {bun: null, node: {image: mirror.example/node}}}")))
	v := must.Get(mergeValues(nil, [][]byte{overlay, must.Get(ParseValues(nil)), ImageValues("registry.example:5000/plugdock")}))
	g.Expect(v.Options.Image).To(MatchRegexp(`^registry.example:5000/plugdock:\d+\.\d+\.\d+$`))
	g.Expect(v.PlatformAssignsIDs).To(BeTrue())
	g.Expect(v.Runtimes).NotTo(HaveKey("bun"))
	g.Expect(v.Runtimes["node"]).To(And(HaveField("Image", "mirror.example/node"), HaveField("Programs", ContainElement("npx"))))

	const image = "registry.example:5000/plugdock:1@sha256:00"
	cluster := newCluster(installed("system", "image: "+image+"\nimagePullPolicy: Always\nplatformAssignsIDs: true", nil)...)
	v = must.Get(mergeValues(must.Get(findRelease(t.Context(), cluster, "")), nil))
	g.Expect(v.Options).To(And(HaveField("Image", image), HaveField("ImagePullPolicy", corev1.PullAlways), HaveField("PlatformAssignsIDs", true)))

	g.Expect(ParseValues([]byte("storage: {size: much}"))).Error().To(MatchError(ContainSubstring("quantities")))
	g.Expect(ParseValues([]byte("[]"))).Error().To(HaveOccurred())
}

func TestVersions(t *testing.T) {
	g := NewWithT(t)
	g.Expect(string(charts.Metadata)).To(ContainSubstring(`kubeVersion: ">=%s.0-0"`, minVersion))
	g.Expect(judgeVersions("v1.30.0-eks-036c24b", nil)).To(is(Passed, "v1.30.0"))
	g.Expect(judgeVersions("v1.29.15+k3s1", nil)).To(is(Failed, "Upgrade to Kubernetes 1.30"))
	old := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.28.1"}}}
	g.Expect(judgeVersions("v1.31.2-gke.100", []corev1.Node{old})).To(is(Failed, "Node old runs v1.28.1"))
}

func newCluster(objects ...client.Object) *kube.Cluster {
	objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "agents"}})
	return &kube.Cluster{WithWatch: fake.NewClientBuilder().WithObjects(objects...).Build(), Namespace: "agents"}
}

// installed is a release with one manager, which is ready.
func installed(namespace, config string, store *corev1.PersistentVolumeClaimVolumeSource) []client.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "plugdock-manager", Labels: map[string]string{labelName: "plugdock", labelInstance: "plugdock"}}
	manager := &appsv1.Deployment{ObjectMeta: meta, Status: appsv1.DeploymentStatus{AvailableReplicas: 1}}
	manager.Spec.Template.Labels = map[string]string{v1alpha1.LabelComponent: "manager"}
	manager.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "store", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: store}}}
	return []client.Object{manager, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{configKey: "manager: {namespace: " + namespace + "}\n" + config}}}
}

// spread is a release whose managers run on some nodes, in a cluster with the nodes a and b.
func spread(taintsOfB []corev1.Taint, managersOn ...string) []client.Object {
	objects := append(installed("system", "", nil),
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}, Spec: corev1.NodeSpec{Taints: taintsOfB}})
	for i, node := range managersOn {
		labels := map[string]string{labelName: "plugdock", labelInstance: "plugdock", v1alpha1.LabelComponent: "manager"}
		objects = append(objects, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: strconv.Itoa(i), Labels: labels},
			Spec:       corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
		})
	}
	return objects
}

func TestChecksThatNeedNoPod(t *testing.T) {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "disk"}}
	byDefault := class.DeepCopy()
	byDefault.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "store"}
	for _, test := range []struct {
		check, values string
		objects       []client.Object
		want          OmegaMatcher
	}{
		{"history", "", []client.Object{byDefault}, is(Passed, "PVCs")},
		{"history", "", []client.Object{class}, is(Warning, "History is not durable")},
		{"history", "manager: {store: {storageClassName: disk}}", []client.Object{class}, is(Passed, "PVCs")},
		{"history", "manager: {store: {storageClassName: other}}", []client.Object{byDefault}, is(Failed, `no StorageClass "other"`)},
		{"history", "manager: {store: {type: Ephemeral}}", []client.Object{byDefault}, is(Warning, "History is not durable")},
		{"history", "", append(installed("system", "", nil), byDefault), is(Warning, "History is not durable")},
		{"history", "", installed("system", "", claim), is(Passed, "1 of 1")},
		{"storage", "", []client.Object{class}, is(Failed, "no default StorageClass")},
		{"release", "", installed("system", "watchNamespaces: [other]", nil), is(Failed, "Add agents to the value watchNamespaces")},
		{"release", "", append(installed("a", "watchNamespaces: [other]", nil), installed("b", "watchNamespaces: [agents]", nil)...), is(Passed, "in b")},
		{"release", "", spread(nil, "a", "a"), is(Warning, "all on node a")},
		{"release", "", spread(nil, "a", "b"), is(Passed, "ready")},
		{"release", "", spread(nil, "a"), is(Passed, "ready")},
		{"release", "", spread([]corev1.Taint{{Key: corev1.TaintNodeUnschedulable}}, "a", "a"), is(Passed, "ready")},
		{"webhook", "", installed("system", "", nil), is(Skipped, "no webhook")},
	} {
		options := Options{Only: []string{test.check}, Values: [][]byte{must.Get(ParseValues([]byte(test.values)))}, Progress: func(string) {}}
		NewWithT(t).Expect(Run(t.Context(), newCluster(test.objects...), options)).To(HaveField("Results", ConsistOf(test.want)), "%s %s", test.check, test.values)
	}
	NewWithT(t).Expect(Run(t.Context(), newCluster(append(installed("a", "", nil), installed("b", "", nil)...)...), Options{})).Error().
		To(MatchError(ContainSubstring("--release-namespace")))
}

func TestWhatThePodsSawNamesItsFix(t *testing.T) {
	g, some := NewWithT(t), []string{"pod:7802"}
	g.Expect((&networkOutcome{isolated: podcheck.Report{Open: some}}).judgePolicy(false)).To(is(Warning, "can reach everything"))
	g.Expect((&networkOutcome{control: podcheck.Report{Open: some}}).judgePolicy(true)).To(is(Warning, "takes connections"))
	g.Expect((&networkOutcome{control: podcheck.Report{Unreachable: some}}).judgePolicy(true)).To(is(Failed, "cannot reach another"))
	silent := podcheck.Report{LookupError: "i/o timeout"}
	g.Expect((&networkOutcome{isolated: silent}).judgeDNS()).To(is(Failed, "network.dns"))
	g.Expect((&networkOutcome{control: silent, isolated: silent}).judgeDNS()).To(is(Failed, "DNS pods run"))
}
