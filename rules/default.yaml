# The default rules. Your own file is laid over them:
#
#   version: 1
#   rules:
#     - name: tool_calls        # a default rule's name changes that rule, key by key
#       min_change: 25%
#     - name: answer_drift
#       enabled: false
#     - name: refund-retries    # any other name adds a rule
#       detector: retry_storm
#       match: {agent: support-*, task_type: refund}
#       severity: critical
#
# `warning` and `critical` page; `info` is only recorded and shown on later alerts. docs/rules.md has every key.
version: 1

# For each agent, shared by its rules. Thresholds follow from this and from the agent's traffic.
false_pages_per_year: 1

rules:
  # One run is proof enough for these.

  - name: model_change
    detector: model_change
    # A new model is news for a day. If it also changed behaviour, the rules below keep the alert firing.
    accept_after: 1d
    advice: Check the provider's changelog and your gateway. Pin the old id, or rerun your evaluations on the new one.

  - name: trap
    detector: trap
    severity: critical
    advice: Read the run. The agent did something that it should have refused.

  - name: config_change
    detector: config_change
    severity: info

  - name: silence
    detector: silence
    for: 15m
    advice: Check that the agent is running and getting work, then its exporter and the Collector.

  - name: traffic
    detector: traffic
    severity: info
    advice: Look for a client that retries, agents that call each other in a loop, or a leaked key.

  # These compare each run with the baseline of its task type, and page on a shift that is both certain and large.
  # `for` keeps an outage of a few seconds from paging, however many runs it hits.

  - name: model_fallback
    detector: model_fallback
    for: 150s
    advice: Check why the usual model is passed over, in the gateway's log and on the provider's status page.

  - name: permission_denied
    detector: permission_denied
    for: 150s
    advice: Look for an expired credential, or a role or scope that was changed.

  - name: hidden_tool_error
    detector: hidden_tool_error
    for: 150s
    advice: The tool returns its errors as results, so error-rate dashboards miss them. Check the service behind it.

  - name: retry_storm
    detector: retry_storm
    for: 150s
    advice: Check the service behind the tool. If the tool writes, check for duplicates.

  - name: result_shape
    detector: result_shape
    for: 150s
    advice: Look for a new release of the service behind the tool, and check what the agent does without the field.

  - name: empty_results
    detector: empty_results
    for: 150s
    advice: Run one of the queries by hand. Check the index, its last rebuild, and filters such as the tenant.

  - name: tool_loop
    detector: tool_loop
    for: 150s
    advice: Stop the run if it is still going, and see what it expects from the tool. List pollers in exempt_tools.

  - name: stale_read
    detector: stale_read
    for: 150s
    advice: Check caches and replica lag, and whether the writes really took effect.

  - name: tool_errors
    detector: tool_errors
    for: 150s
    advice: Read the errors. Wrong names or arguments point to a changed API, or to docs that the agent has lost.

  - name: refusals
    detector: refusals
    for: 150s
    advice: Read the blocked runs. Look for a changed guardrail or filter, a new prompt, or users who probe the agent.

  - name: cut_off_output
    detector: cut_off_output
    for: 150s
    advice: Look for a lower output limit, more reasoning, or a prompt that asks for longer answers.

  - name: malformed_output
    detector: malformed_output
    for: 150s
    advice: Check the model's chat template and tool parser, and whether the tools or the schema are still sent.

  - name: failed_runs
    detector: failed_runs
    for: 150s
    advice: Read the error in an example run. If runs never end, look for crashes, hangs and lost spans.

  - name: tool_latency
    detector: tool_latency
    for: 150s
    advice: Check the service behind the tool.

  - name: cache_misses
    detector: cache_misses
    for: 150s
    advice: Look for something that varies near the start of the prompt, such as a time or the order of tools.

  - name: model_latency
    detector: model_latency
    for: 150s
    advice: Check the provider's status page, your gateway, and whether prompts have grown.

  - name: hollow_success
    detector: hollow_success
    for: 150s
    advice: Check that the work was done, and that the agent still has its tools and its whole prompt.

  - name: summary_uncertainty
    detector: summary_uncertainty
    for: 150s
    advice: Read the quoted answers. The agent is saying what went wrong.

  - name: tool_calls
    detector: tool_calls
    for: 150s
    advice: Compare an example run with an older one. More calls suggest guessing; fewer, skipped checks.

  - name: scope_drift
    detector: scope_drift
    for: 150s
    advice: See whether a deploy explains the new or skipped steps. If none does, look for injected instructions.

  - name: outcome
    detector: outcome
    for: 150s
    advice: Read the failed runs, and check that the scorer itself has not changed.

  - name: token_usage
    detector: token_usage
    for: 150s
    advice: Look for a longer prompt, larger tool results or more turns.

  - name: cost
    detector: cost
    for: 150s
    advice: See whether the named model is called more, is given longer prompts, or has a new price.

  - name: run_duration
    detector: run_duration
    for: 150s
    advice: If no tool or model is slower, look for more turns, or for waits between the calls.

  - name: answer_drift
    detector: answer_drift
    for: 150s
    advice: With no deploy before it, suspect a model swap that the gateway does not disclose.
