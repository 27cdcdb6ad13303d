# Prometheus rules. They expect the manager to be scraped as the job plugdock-manager.
groups:
  - name: plugdock
    rules:
      - alert: PlugdockManagerDown
        expr: absent(up{job="plugdock-manager"} == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The Plugdock manager is down
          description: Tool calls go on, but no plugin is updated and no status or other alert is current.
      - alert: PlugdockServerDown
        expr: max by (namespace, plugin, server) (plugdock_server_ready{job="plugdock-manager"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An MCP server does not answer
          description: >-
            Agents lack the tools of server {{ $labels.server }}.
            Run: kubectl -n {{ $labels.namespace }} describe agentplugin {{ $labels.plugin }}
      - alert: PlugdockUpdateBlocked
        expr: max by (namespace, plugin, reason) (plugdock_update_blocked{job="plugdock-manager"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An update of a plugin is held or has failed
          description: >-
            The reason is {{ $labels.reason }}. The earlier revision, if there is one, serves on.
            Run: plugdock -n {{ $labels.namespace }} status {{ $labels.plugin }}
      - alert: PlugdockPluginNotReady
        expr: >-
          max by (namespace, plugin) (plugdock_plugin_ready{job="plugdock-manager"}) == 0
          unless on (namespace, plugin) plugdock_server_ready{job="plugdock-manager"} == 0
          unless on (namespace, plugin) plugdock_update_blocked{job="plugdock-manager"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A plugin cannot be fetched, loaded or published
          description: >-
            Its last good revision, if it has one, serves on.
            Run: kubectl -n {{ $labels.namespace }} describe agentplugin {{ $labels.plugin }}
      - alert: PlugdockInstanceFailed
        expr: max by (namespace, plugin) (plugdock_instances{job="plugdock-manager", state="Failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent's own instance of a plugin has failed
          description: >-
            The plugin stays Ready for the other agents.
            Run: plugdock -n {{ $labels.namespace }} status {{ $labels.plugin }}
      - alert: PlugdockEgressRefused
        expr: max by (namespace, plugin) (plugdock_refused_hosts{job="plugdock-manager"}) > 0
        labels: {severity: info}
        annotations:
          summary: A plugin has tried to reach a host that it may not
          description: "Run: plugdock -n {{ $labels.namespace }} status {{ $labels.plugin }}"
      - alert: PlugdockViolationReported
        expr: max by (namespace, plugin, policy) (plugdock_policy_violated{job="plugdock-manager", mode="Report"}) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A plugin breaks a policy that is not enforced yet
          description: >-
            The policy is {{ $labels.policy }}.
            Run: plugdock -n {{ $labels.namespace }} status {{ $labels.plugin }}
      - alert: PlugdockFetchesFailing
        expr: >-
          sum(rate(plugdock_fetches_total{job="plugdock-manager", outcome="failed"}[10m]))
          / sum(rate(plugdock_fetches_total{job="plugdock-manager"}[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most fetches of plugin sources fail
          description: Check the manager's way to the git servers and registries, and the free space of its store.
      - alert: PlugdockReconcilesFailing
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="plugdock-manager"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reconciles keep failing
          description: The manager's log says why the controller {{ $labels.controller }} cannot finish.
