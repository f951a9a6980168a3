"""Values that the tests of the chart share."""

KAFKA = {"kafka": {"brokers": ["kafka-1:9092", "kafka-2:9092"]}, "replicaCount": 3}
RULES = {"version": 1, "rules": [{"name": "tool_calls", "min_change": "25%"}]}
APART = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"tier": "monitoring"}}}
TOKENS = {
    "otlp": {"token": {"name": "tokens", "key": "otlp"}},
    "web": {"token": {"name": "tokens", "key": "web"}, "readToken": {"name": "tokens", "key": "read"}},
}
ON_LINUX = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
LOCKED_DOWN = {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
AUTOSCALED = {"autoscaling": {"enabled": True}}
ROUTED = {"httpRoute": {"enabled": True, "parentRefs": [{"name": "public"}], "hostnames": ["*.a.test", "b.test"]}}
EVERYTHING = TOKENS | {
    "otlp": TOKENS["otlp"] | {"tls": {"cert": {"name": "otlp-tls"}}},
    "rules": {"files": {"team": RULES}},
    "notify": {
        "alertmanager": {"urls": ["dns+http://alertmanager-operated:9093"], "token": {"name": "alertmanager"}},
        "slack": {"webhookUrl": {"name": "slack"}},
        "pagerduty": {"routingKey": {"name": "pagerduty"}},
        "webhook": {"url": {"name": "hook"}, "secret": {"name": "hook"}},
        "receivers": [{"name": "audit", "webhook": {"url": {"env": "AUDIT_URL"}}}],
        "traceUrlTemplate": "https://jaeger.example.com/trace/{trace_id}",
    },
    "networkPolicy": {"enabled": True, "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]},
    "ingress": {"enabled": True, "className": "nginx", "host": "agents.example.com", "tls": {"secretName": "site"}},
    "serviceMonitor": {
        "enabled": True,
        "relabelings": [{"targetLabel": "cluster", "replacement": "west"}],
        "metricRelabelings": [{"action": "drop", "sourceLabels": ["__name__"], "regex": "python_.*"}],
    },
    "prometheusRule": {"enabled": True, "agentAlerts": True, "alertLabels": {"owner": "sre", "severity": "none"}},
    "dashboards": {"enabled": True, "annotations": {"grafana_folder": "Agents"}},
    "drill": {"enabled": True, "timeZone": "Etc/UTC", "extraArgs": ["--hold", "1m"]},
    "commonLabels": {"team": "platform"},
    "podLabels": {"tier": "monitoring"},
    "podAnnotations": {"note": "true"},
    "imagePullSecrets": [{"name": "pull"}],
    "nodeSelector": {"pool": "tools"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
    "affinity": {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ON_LINUX]}},
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]},
    },
    "topologySpreadConstraints": [APART | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    "priorityClassName": "system-cluster-critical",
    "extraEnv": [{"name": "AUDIT_URL", "valueFrom": {"secretKeyRef": {"name": "audit", "key": "url"}}}],
    "extraEnvFrom": [{"secretRef": {"name": "more"}}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "extraInitContainers": [{"name": "prepare", "image": "example/prepare"} | LOCKED_DOWN],
    "extraContainers": [{"name": "login", "image": "example/login"} | LOCKED_DOWN],
}


def pod_of(workload):
    """The pod's template, or the pod itself."""
    spec = workload["spec"]
    return spec["jobTemplate"]["spec"]["template"] if "jobTemplate" in spec else spec.get("template", workload)
