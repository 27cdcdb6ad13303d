// Command mkbounds narrows the numbers and quantities of generated CRDs to what
// Go can decode: mkbounds CRD_FILE...
//
// One stored resource that cannot be decoded fails the manager's list of its
// whole kind. Markers cannot reach the fields of Kubernetes' own types.
package main

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"os"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// quantity differs from controller-gen's pattern in its exponent, which is whole and short.
const quantity = `^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`

// definition is a CRD without its status, which would be written though empty.
type definition struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta                            `json:"metadata"`
	Spec     apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
}

func main() {
	for _, file := range os.Args[1:] {
		if err := rewrite(file); err != nil {
			log.Fatal(err)
		}
	}
}

func rewrite(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var crd definition
	if err := yaml.UnmarshalStrict(text, &crd); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for _, version := range crd.Spec.Versions {
		narrow(version.Schema.OpenAPIV3Schema)
	}
	if text, err = yaml.Marshal(crd); err != nil {
		return err
	}
	return os.WriteFile(file, append([]byte("---\n"), text...), 0o644)
}

func narrow(schema *apiextensionsv1.JSONSchemaProps) {
	for name, field := range schema.Properties {
		narrow(&field)
		schema.Properties[name] = field
	}
	switch {
	case schema.Items != nil:
		narrow(schema.Items.Schema)
	case schema.AdditionalProperties != nil:
		narrow(schema.AdditionalProperties.Schema)
	case schema.XIntOrString && schema.Pattern != "":
		schema.Pattern = quantity
	case schema.XIntOrString, schema.Format == "int32":
		// The API server does not enforce the format.
		schema.Minimum = cmp.Or(schema.Minimum, new(float64(math.MinInt32)))
		schema.Maximum = cmp.Or(schema.Maximum, new(float64(math.MaxInt32)))
	}
}
