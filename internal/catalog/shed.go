package catalog

import "slices"

// configMapBudget leaves room under the 1 MiB that a ConfigMap holds over all its keys.
const configMapBudget = 1000 << 10

// shortText is how many characters of a description survive OmitLongDescriptions.
const shortText = 160

// Omission names one kind of detail that the ConfigMap has shed.
type Omission string

// Detail is shed in this order, until the rest fits.
const (
	OmitPluginDetails    Omission = "pluginDetails"
	OmitLongDescriptions Omission = "longDescriptions"
	OmitDescriptions     Omission = "descriptions"
	OmitEntries          Omission = "entries"
)

var sheddingOrder = []struct {
	omission Omission
	shed     func(*Document)
}{
	{OmitPluginDetails, dropPluginDetails},
	{OmitLongDescriptions, func(d *Document) { rewriteDescriptions(d, clip) }},
	{OmitDescriptions, func(d *Document) { rewriteDescriptions(d, func(string) string { return "" }) }},
}

// fit renders the ConfigMap's data within its budget.
func fit(doc Document) (data map[string]string, truncated bool) {
	for _, indent := range []string{"  ", ""} {
		if data := render(doc, indent); size(data) <= configMapBudget {
			return data, false
		}
	}
	doc.Plugins, doc.Skills = slices.Clone(doc.Plugins), slices.Clone(doc.Skills)
	doc.Truncated, doc.Full = true, doc.Endpoint+PathCatalog
	for _, step := range sheddingOrder {
		step.shed(&doc)
		doc.Omitted = append(doc.Omitted, step.omission)
		if data := render(doc, ""); size(data) <= configMapBudget {
			return data, true
		}
	}
	doc.Omitted = append(doc.Omitted, OmitEntries)
	for {
		data := render(doc, "")
		if size(data) <= configMapBudget || len(doc.Plugins)+len(doc.Skills)+len(doc.Servers) == 0 {
			return data, true
		}
		// Aiming a little low ends the loop in a few rounds even when entries differ in size.
		share := 0.97 * configMapBudget / float64(size(data))
		doc.Plugins, doc.Skills, doc.Servers = head(doc.Plugins, share), head(doc.Skills, share), head(doc.Servers, share)
	}
}

func head[T any](list []T, share float64) []T {
	return list[:int(float64(len(list))*share)]
}

func size(data map[string]string) int {
	total := 0
	for key, value := range data {
		total += len(key) + len(value)
	}
	return total
}

func dropPluginDetails(d *Document) {
	for i, plugin := range d.Plugins {
		d.Plugins[i] = PluginEntry{
			ID: plugin.ID, Name: plugin.Name, Version: clip(plugin.Version), Description: plugin.Description, Digest: plugin.Digest,
		}
	}
}

func rewriteDescriptions(d *Document, rewrite func(string) string) {
	for i := range d.Plugins {
		d.Plugins[i].Description = rewrite(d.Plugins[i].Description)
	}
	for i := range d.Skills {
		d.Skills[i].Description = rewrite(d.Skills[i].Description)
	}
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > shortText {
		return string(runes[:shortText-1]) + "…"
	}
	return text
}
