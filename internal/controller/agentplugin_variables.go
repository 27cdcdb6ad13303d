package controller

import (
	"context"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// variableSource is one key of an input under a name, or all its keys under a prefix.
type variableSource struct {
	input

	key  string
	name string
}

// variableSources are in the order in which the kubelet lets later ones win.
func variableSources(settings v1alpha1.StdioSettings) []variableSource {
	var sources []variableSource
	for _, from := range settings.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			sources = append(sources, variableSource{input: input{kindSecret, ref.Name}, name: from.Prefix})
		} else if ref := from.ConfigMapRef; ref != nil {
			sources = append(sources, variableSource{input: input{kindConfigMap, ref.Name}, name: from.Prefix})
		}
	}
	for _, variable := range settings.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			sources = append(sources, variableSource{input{kindSecret, ref.Name}, ref.Key, variable.Name})
		} else if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			sources = append(sources, variableSource{input{kindConfigMap, ref.Name}, ref.Key, variable.Name})
		}
	}
	return sources
}

// variables returns what a server gets from Secrets and ConfigMaps. The kubelet
// reads them once, so the pod has to restart when the result changes.
func (p *pluginPass) variables(ctx context.Context, settings v1alpha1.StdioSettings) (map[string][]byte, error) {
	variables := map[string][]byte{}
	for _, from := range variableSources(settings) {
		values, err := p.inputs.values(ctx, p.resource.Namespace, from.input)
		if err != nil {
			return nil, err
		}
		for key, value := range values {
			switch from.key {
			case "":
				variables[from.name+key] = value
			case key:
				variables[from.name] = value
			}
		}
	}
	return variables, nil
}
