"""Every kind of notifier. To add one, write its file and list its config here."""

from spanwatch.edges.notify import alertmanager, pagerduty, slack, webhook

NOTIFIERS = (alertmanager.AlertmanagerConfig, slack.SlackConfig, pagerduty.PagerDutyConfig, webhook.WebhookConfig)
