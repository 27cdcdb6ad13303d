// Command mkbounds narrows the numbers and quantities of generated CRDs to what
// Go can decode: mkbounds CRD_FILE...
//
// One stored resource that cannot be decoded fails the manager's list of its
// whole kind. Markers cannot reach the fields of Kubernetes' own types.
package main

import (
	"fmt"
	"log"
	"math"
	"os"

	"sigs.k8s.io/yaml"
)

// quantity differs from controller-gen's pattern in its exponent, which is whole and short.
const quantity = `^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`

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
	var crd any
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	narrow(crd)
	if text, err = yaml.Marshal(crd); err != nil {
		return err
	}
	return os.WriteFile(file, append([]byte("---\n"), text...), 0o644)
}

func narrow(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			narrow(item)
		}
	case map[string]any:
		for _, child := range node {
			narrow(child)
		}
		switch intOrString := node["x-kubernetes-int-or-string"] == true; {
		case intOrString && node["pattern"] != nil:
			node["pattern"] = quantity
		case intOrString, node["format"] == "int32":
			// The API server does not enforce the format.
			if node["minimum"] == nil {
				node["minimum"] = math.MinInt32
			}
			if node["maximum"] == nil {
				node["maximum"] = math.MaxInt32
			}
		}
	}
}
